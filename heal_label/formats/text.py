"""Text files that people edit."""

from collections.abc import Sequence
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import read_bytes, write_bytes


def read_text(path: Path, limit_bytes: int = limits.TEXT_BYTES) -> str:
    return decode(read_bytes(path, limit_bytes), path)


def decode(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise HealLabelError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None


def numbered_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is neither blank nor a comment, after the "file, line N" that names it."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(f"{path}, line {number}", x) for number, x in lines if x and not x.startswith("#")]


def numbers(words: Sequence[str], count: int, place: str) -> list[float]:
    if len(words) != count:
        raise HealLabelError(f"{place}: {count} numbers are needed, not {len(words)}. Correct it.")
    if wrong := next((word for word in words if not is_number(word)), None):
        raise HealLabelError(f"{place}: {wrong[:40]!r} is not a number like -1.25. Correct it.")
    return list(map(float, words))


def write_lines(path: Path, lines: Sequence[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def is_number(word: str) -> bool:
    try:
        return abs(float(word)) < limits.MAGNITUDE
    except ValueError:
        return False
