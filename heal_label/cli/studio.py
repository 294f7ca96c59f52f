"""The commands that run servers: a local Label Studio, and our own."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import default_from, named_folder, open_workspace, size_option

if TYPE_CHECKING:
    from heal_label.integrations.label_studio.server import Server
    from heal_label.integrations.server.service import Address
    from heal_label.loop.scheduler import ServeOptions

_STOP = "Ctrl-C stops it, and loses nothing."

_port = click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="Label Studio's port. [default: 8080, or any that is free]",
)
_shared = click.option(
    "--shared", is_flag=True, help="Let other machines into Label Studio, over plain HTTP."
)


@click.command()
@_port
@_shared
def studio(port: int | None, shared: bool) -> None:
    """Run a local Label Studio for this workspace."""
    root = open_workspace().root
    with _local_server(root, port, shared) as server:
        server.wait_until_ready()
        _show_login(server.login.url, server, server.login.password)
        click.echo(f"\nTo fill the queue, in another terminal:\n  {_command(root)} cycle\n{_STOP}")
        with suppress(KeyboardInterrupt):
            server.process.wait()
            server.require_running()


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address that this service listens on. 0.0.0.0 is every network.",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="This service's port. [default: 9090, or any that is free]",
)
@click.option(
    "--url", help="This service's address as Label Studio sees it, if that runs on another machine."
)
@_shared
@click.option(
    "--watch",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Add the scans that appear in this folder, besides inbox/. It may be repeated.",
)
@size_option
@click.option(
    "--cycle-every",
    type=click.IntRange(0),
    help="Start a cycle after this many new labels." + default_from("serve.cycle_every"),
)
def serve(
    host: str,
    port: int | None,
    url: str | None,
    shared: bool,
    watch: Sequence[Path],
    n: int | None,
    cycle_every: int | None,
) -> None:
    """Run the loop by itself, with uploads and one-click boxes.

    It starts a local Label Studio too, unless one is running or LABEL_STUDIO_URL names another.
    """
    from heal_label.integrations.label_studio import connection
    from heal_label.integrations.server.service import Address
    from heal_label.loop.scheduler import ServeOptions

    root, address = open_workspace().root, Address(host, port, url)
    with ExitStack() as stack:
        server = None
        if connection.needs_local_server(root):
            server = stack.enter_context(_local_server(root, None, shared))
            server.wait_until_ready()
            _show_login(
                server.login.url, server, _unless_logged(server.login.password, server.login_file)
            )
        elif shared:
            raise click.UsageError("--shared is for a Label Studio that `serve` starts itself.")
        connection.connect(root).check()
        _serve(root, address, ServeOptions(watch, n, cycle_every), server)


@click.command()
@click.option(
    "--host",
    help="The name or address by which annotators reach this machine. [default: its host name]",
)
@click.option("--new", "is_new", is_flag=True, help="Make all earlier links stop working.")
def invite(host: str | None, is_new: bool) -> None:
    """Print a link by which annotators join the local Label Studio."""
    from heal_label.integrations.label_studio import connection, server

    root = open_workspace().root
    click.echo(connection.invitation(root, host, is_new))
    if (login := server.Login.of(root)) and not login.is_shared:
        terminal.note("It works only on this machine, until the server is started with --shared.")


@click.command()
@click.option("--auto", is_flag=True, help="Play the annotator for two rounds, print AP and exit.")
@_port
def demo(auto: bool, port: int | None) -> None:
    """Try the whole loop on synthetic street scans.

    It works in ./heal-label-demo unless -w names another folder.
    """
    from heal_label.cli import demo_script
    from heal_label.integrations.server.service import Address
    from heal_label.loop.scheduler import ServeOptions

    root = (named_folder() or Path("heal-label-demo")).resolve()
    demo_script.claim(root)
    with _local_server(root, port) as server:
        workspace, address = demo_script.fill_queue(root, server)
        if auto:
            demo_script.play_rounds(workspace, server)
        else:
            _show_login(address, server, server.login.password)
            os.environ.pop("LABEL_STUDIO_URL", None)  # the demo keeps to its own
            _serve(root, Address(), ServeOptions((), demo_script.BATCH, demo_script.BATCH), server)


@contextmanager
def _local_server(root: Path, port: int | None, shared: bool = False) -> Iterator[Server]:
    from heal_label.integrations.label_studio import server

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to stop the server in order
    with server.started(root, port, shared, terminal.note) as running:
        yield running


def _show_login(address: str, server: Server, password: str) -> None:
    click.echo(f"\nLabel Studio  {address}")
    click.echo(f"Email         {server.login.email}")
    click.echo(f"Password      {password}")


def _unless_logged(secret: str, place: object) -> str:
    return secret if sys.stdout.isatty() else f"in {place}"


def _command(root: Path) -> str:
    # As this program was called, since it may not be on the path.
    return shlex.join([sys.argv[0], "-w", str(root)])


def _serve(root: Path, address: Address, plan: ServeOptions, server: Server | None) -> None:
    from heal_label.integrations.server.journal import Journal, JournalEntry
    from heal_label.integrations.server.service import Service

    def show(entry: JournalEntry) -> None:
        when = time.strftime("%H:%M:%S", time.localtime(entry.time_s))
        terminal.note(f"{when}  {'Error: ' if entry.is_problem else ''}{entry.text}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    journal = Journal(wording.describe, show)
    with suppress(KeyboardInterrupt), Service(root, address, plan, journal) as service:
        click.echo(f"\nUploads       {service.url} (any user name, and the secret as password)")
        click.echo(f"Secret        {_unless_logged(service.secret.value, service.secret.place)}")
        click.echo(f"\nLabel with 'Label All Tasks'. {_STOP}\n")
        while True:
            service.attend()
            if server:
                server.require_running()
