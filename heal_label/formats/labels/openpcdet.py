"""OpenPCDet's custom data set: a line of `x y z length width height yaw class` for each box."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_of, joined_class_name
from heal_label.formats.text import is_number, numbered_lines, numbers, write_lines


def read(path: Path) -> Labels:
    """A detection has its score after its class."""
    entries = []
    for place, line in numbered_lines(path):
        if len(words := line.split()) < 8:
            raise HealLabelError(f"{place}: 7 numbers and a class are needed. Correct it.")
        *centre, length, width, height, yaw = numbers(words[:7], 7, place)
        score = numbers([words.pop()], 1, place) if words[8:] and is_number(words[-1]) else []
        if words[8:] and any(map(is_number, words[7:])):
            raise HealLabelError(f"{place}: only a class and a score may follow the 7 numbers.")
        size, label = (length, width, height), " ".join(words[7:])
        entries.append(Entry(place, label, centre, size, (0, 0, yaw), *score))
    return Labels(path, cuboids_of(entries, "xyz", path))


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    (folder / "points").mkdir(parents=True)
    for frame in frames:
        np.save(folder / "points" / f"{frame.name}.npy", frame.values)
        boxes, lines = frame.cuboids.upright(), []
        for row, box in enumerate(boxes.geometry):
            words = [*(f"{value:.4f}" for value in box), joined_class_name(boxes.labels[row])]
            lines.append(" ".join([*words, *map(str, frame.score_entry(row).values())]))
        write_lines(folder / "labels" / f"{frame.name}.txt", lines)
