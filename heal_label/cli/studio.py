"""The commands that run a local Label Studio."""

from __future__ import annotations

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from heal_label.cli import terminal
from heal_label.cli.common import named_folder, open_workspace

if TYPE_CHECKING:
    from heal_label.integrations.label_studio.server import Server

_port = click.option(
    "--port", type=click.IntRange(1, 65535), help="[default: 8080, or any that is free]"
)


@click.command()
@_port
@click.option("--shared", is_flag=True, help="Let other machines in, over plain HTTP.")
def studio(port: int | None, shared: bool) -> None:
    """Run a local Label Studio for this workspace."""
    root = open_workspace().root
    with _local_server(root, port, shared) as server:
        server.wait_until_ready()
        _serve(server, server.login.url, root)


@click.command()
@click.option("--host", help="This machine, as the others reach it. [default: its name]")
@click.option("--new", "is_new", is_flag=True, help="Make all earlier links stop working.")
def invite(host: str | None, is_new: bool) -> None:
    """Give a link by which annotators join the local Label Studio."""
    from heal_label.integrations.label_studio import connection, server

    root = open_workspace().root
    click.echo(connection.invitation(root, host, is_new))
    if (login := server.Login.of(root)) and not login.is_shared:
        terminal.note("It works only on this machine, until you run `heal-label studio --shared`.")


@click.command()
@click.option("--auto", is_flag=True, help="Play the annotator for two rounds, print AP and exit.")
@_port
def demo(auto: bool, port: int | None) -> None:
    """Try the whole loop on synthetic street scans.

    It works in ./heal-label-demo unless -w names another folder.
    """
    from heal_label.cli import demo_script

    root = (named_folder() or Path("heal-label-demo")).resolve()
    demo_script.claim(root)
    with _local_server(root, port) as server:
        workspace, address = demo_script.fill_queue(root, server)
        if auto:
            demo_script.play_rounds(workspace, server)
        else:
            _serve(server, address, root, "-n", str(demo_script.BATCH))


@contextmanager
def _local_server(root: Path, port: int | None, shared: bool = False) -> Iterator[Server]:
    from heal_label.integrations.label_studio import installation, server

    if not installation.is_installed():
        terminal.note(f"Installing Label Studio {installation.VERSION}, once: 1 GB, a few minutes.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to stop the server in order
    with server.started(root, port, shared) as running:
        terminal.note("Starting Label Studio.")
        yield running


def _serve(server: Server, address: str, root: Path, *cycle_options: str) -> None:
    # As this program was called, since after `make demo` it is not on the path.
    next_command = shlex.join([sys.argv[0], "-w", str(root), "cycle", *cycle_options])
    click.echo(f"\nLabel Studio  {address}")
    click.echo(f"Email         {server.login.email}")
    click.echo(f"Password      {server.login.password}")
    click.echo(
        "\nLabel with 'Label All Tasks'. To learn and refill the queue, in another terminal:"
    )
    click.echo(f"  {next_command}\nCtrl-C stops the server, and loses nothing.")
    with suppress(KeyboardInterrupt):
        server.wait()
