"""Text files that people edit."""

from pathlib import Path

from heal_label.errors import HealLabelError


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise HealLabelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise HealLabelError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def numbered_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, stripped, after the "file, line N" that errors name it by."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(f"{path}, line {number}", line) for number, line in lines if line]
