"""Telling which frame a line of a list means, after a spreadsheet has taken it for a number."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PureWindowsPath

from heal_label.errors import HealLabelError
from heal_label.formats.clouds.reading import SUFFIXES
from heal_label.formats.files import folded, name_of, suffix_of

_SUFFIXES = {*SUFFIXES, ".png", ".jpg", ".jpeg", ".json"}
_AROUND_A_CELL = " \t,;|=\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_PLAIN_NUMBER = r"[0-9]+(\.[0-9]+)?"
_SPREADSHEET_DIGITS = 15
_DIGITS_THAT_IDENTIFY = 13  # of a time stamp: a millisecond
_REMEDY = "Write each name in full, as its file has it. In a spreadsheet, keep the column as text."


class FrameNames:
    """The frames that a list may name. Every name that comes out is `folded`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(map(folded, names))

    def meant_by(self, line: str, place: str) -> str:
        """A name that is not among the frames comes back too, unless it may be a damaged one."""
        for name in (folded(line), cell := _cell(line)):
            if name in self.names:
                return name
        if (number := _number(cell, is_quoted='"' in line)) is not None:
            if found := self._numbered(number, "e" in cell, f"{place}: {cell!r}"):
                return found
        elif any(map(self._is_some_frame, re.split(f"[{_AROUND_A_CELL}]+", cell))):
            raise HealLabelError(
                f"{place}: {line[:60]!r} holds more than one value. Put one name on each line."
            )
        if self._seems_damaged(cell, number):
            raise HealLabelError(
                f"{place}: {cell[:60]!r} fits no frame, as they are named like "
                f"{min(self.names)}. {_REMEDY}"
            )
        return cell

    def _numbered(self, number: Decimal, has_exponent: bool, place: str) -> str | None:
        low = bisect_right(
            self._numbers, number - (step := _step(number, has_exponent)), key=_value
        )
        near = self._numbers[low : bisect_left(self._numbers, number + step, key=_value)]
        equal = [name for value, name in near if value == number]
        if equal and not has_exponent:
            if len(equal) > 1:
                raise HealLabelError(f"{place} could be {' or '.join(equal)}. {_REMEDY}")
            return equal[0]
        if len(near) == 1 and (equal or number / step >= 10 ** (_DIGITS_THAT_IDENTIFY - 1)):
            return near[0][1]
        if near:
            raise HealLabelError(
                f"{place} has been rounded, and could be {near[0][1]} or another frame. {_REMEDY}"
            )
        return None

    def _is_some_frame(self, word: str) -> bool:
        name = _cell(word)
        return name in self.names or _number(name) in self._values

    def _seems_damaged(self, cell: str, number: Decimal | None) -> bool:
        """Such as 8 for scan_008, or a date or a number in another country's spelling."""
        if number is not None and number == number.to_integral_value():
            return not self._numbers and number in self._last_numbers
        is_digits = bool(re.fullmatch(r"[\W_]*[0-9][\W_0-9]*", cell))
        return is_digits and bool(self.names) and _pattern(cell) not in self._patterns

    @cached_property
    def _numbers(self) -> list[tuple[Decimal, str]]:
        return sorted((Decimal(x), x) for x in self.names if re.fullmatch(_PLAIN_NUMBER, x))

    @cached_property
    def _values(self) -> set[Decimal]:
        return set(map(_value, self._numbers))

    @cached_property
    def _last_numbers(self) -> set[Decimal]:
        return {Decimal(x) for name in self.names for x in re.findall("[0-9]+$", name)}

    @cached_property
    def _patterns(self) -> set[str]:
        return set(map(_pattern, self.names))


def _cell(line: str) -> str:
    """Without quotes and separators around it. A path stands for the frame in it."""
    cell = line.strip(_AROUND_A_CELL)
    if any(map(str.isalpha, cell)) and not re.search('[,;\t"]', cell):  # else a date, or a row
        file = Path(PureWindowsPath(cell).name)
        cell = name_of(file) if suffix_of(file) in _SUFFIXES else file.name
    return folded(cell)


def _number(cell: str, is_quoted: bool = False) -> Decimal | None:
    """None also for 1.000 and a bare 1,000, which can each be read in two ways."""
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", cell):
        return None
    if is_quoted and re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+", cell):
        cell = cell.replace(",", "")
    elif re.fullmatch(r"[0-9]+,00?|[0-9],[0-9]+e\+[0-9]+", cell):
        cell = cell.replace(",", ".")
    return Decimal(cell) if re.fullmatch(rf"{_PLAIN_NUMBER}(e\+?[0-9]{{1,2}})?", cell) else None


def _step(number: Decimal, has_exponent: bool) -> Decimal:
    """By less than this, the number may differ from what it was before it was saved."""
    exponent = int(number.as_tuple().exponent)
    if has_exponent or len(number.normalize().as_tuple().digits) <= _SPREADSHEET_DIGITS:
        exponent = max(exponent, number.adjusted() + 1 - _SPREADSHEET_DIGITS)
    return Decimal(10) ** exponent


def _value(numbered: tuple[Decimal, str]) -> Decimal:
    return numbered[0]


def _pattern(name: str) -> str:
    return re.sub("[0-9]+", "0", name)
