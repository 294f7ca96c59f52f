"""Progress on stderr, results on stdout."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

import click

_LOG_EVERY_S = 20


def show_progress[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    """A bar on a terminal, and a line now and then in a log."""
    if not items or not sys.stderr.isatty():
        return _logged(items, description)
    return _with_bar(items, description)


def note(message: str) -> None:
    click.echo(message, err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, default=asdict))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        click.echo("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _with_bar[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    from rich import console, progress

    columns = (
        *progress.Progress.get_default_columns(),
        progress.TextColumn("left"),
        progress.MofNCompleteColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        yield from bar.track(items, description=description)


def _logged[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    started = last_line = time.monotonic()
    for done, item in enumerate(items):
        if (now := time.monotonic()) - last_line > _LOG_EVERY_S and done:
            minutes, seconds = divmod(round((now - started) / done * (len(items) - done)), 60)
            note(f"{description}: {done} of {len(items)}, {minutes} min {seconds} s left")
            last_line = now
        yield item
