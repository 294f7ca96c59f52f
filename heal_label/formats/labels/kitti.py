"""KITTI's object labels: in the camera's frame, with y down, and placed by the bottom's centre."""

import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera, ImageNotes, read_camera
from heal_label.formats.files import name_of, write_bytes
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_of, joined_class_name
from heal_label.formats.text import numbered_lines, numbers, write_lines
from heal_label.geometry.boxes import wrap_angle

CLASSES = "Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc"
"""What KITTI's annotators were asked for."""

DONT_CARE = "dontcare"
"""In lower case, the class of a part of the picture that was left unlabelled."""

_UNKNOWN_OCCLUSION = 3


def read(path: Path, camera: Camera | None) -> Labels:
    if not (camera := camera or read_camera(path.parent, name_of(path))):
        raise HealLabelError(
            f"{path} gives boxes in a camera's frame, and there is no calibration for it. Put "
            f"{path.name} in a folder named calib beside {path.parent.name}."
        )
    entries, notes = [], ImageNotes(objects=[], dont_care=[])
    for place, line in numbered_lines(path):
        label, words = split_line(line)
        if label.casefold() == DONT_CARE:
            notes["dont_care"].append(numbers(words[3:7], 4, place))
            continue
        values = numbers(words, 15 if len(words) == 15 else 14, place)
        height, width, length, x, y, z, rotation_y, *score = values[7:]
        centre, size = (x, y - height / 2, z), (length, height, width)
        entries.append(Entry(place, label, centre, size, (0, rotation_y, 0), *score))
        notes["objects"].append(values[:7])
    cuboids = cuboids_of(entries, "xyz", path).moved(np.linalg.inv(camera.camera_from_lidar))
    return Labels(path, cuboids, CLASSES, notes, camera)


def split_line(line: str) -> tuple[str, list[str]]:
    """The class, and the words that should be numbers."""
    label, *words = line.split()
    while len(words) > 14 and words[0].isalpha():  # a class name with spaces
        label = f"{label} {words.pop(0)}"
    return label, words


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    for frame in frames:
        write_frame(folder / "training", frame)


def write_frame(folder: Path, frame: Outgoing) -> None:
    camera = frame.camera or Camera.ideal()
    write_bytes(folder / "velodyne" / f"{frame.name}.bin", frame.values.astype("<f4").tobytes())
    write_lines(folder / "calib" / f"{frame.name}.txt", camera.lines())
    write_lines(folder / "label_2" / f"{frame.name}.txt", list(lines(frame, camera)))
    if camera.image and (image := Path(camera.image)).is_file():
        (folder / "image_2").mkdir(exist_ok=True)
        shutil.copyfile(image, folder / "image_2" / f"{frame.name}{image.suffix}")


def lines(frame: Outgoing, camera: Camera) -> Iterator[str]:
    seen = frame.cuboids.moved(camera.camera_from_lidar)
    notes = frame.image_notes or ImageNotes(objects=[], dont_care=[])
    for row, corners_m in enumerate(seen.corners_m()):
        (x, y, z), (length, width, height) = seen.centres_m[row], seen.sizes_m[row]
        rotation_y = math.atan2(-seen.axes[row, 2, 0], seen.axes[row, 0, 0])
        noted = notes["objects"][row] if notes["objects"] else [0] * 7
        if noted[5] <= noted[3] or noted[6] <= noted[4]:  # no 2D box came with it
            truncation, rectangle_px = _in_picture(corners_m, camera)
            alpha = wrap_angle(rotation_y - math.atan2(x, z))
            noted = [truncation, _UNKNOWN_OCCLUSION, alpha, *rectangle_px]
        values = [*noted[2:], height, width, length, x, y + height / 2, z, rotation_y]
        numerals = " ".join(f"{x:.4f}" for x in [*values, *frame.score_entry(row).values()])
        yield f"{joined_class_name(seen.labels[row])} {noted[0]:.2f} {noted[1]:.0f} {numerals}"
    for rectangle_px in notes["dont_care"]:
        numerals = " ".join(f"{x:.2f}" for x in rectangle_px)
        yield f"DontCare -1 -1 -10 {numerals} -1 -1 -1 -1000 -1000 -1000 -10"


def _in_picture(corners_m: Floats, camera: Camera) -> tuple[float, list[float]]:
    """The share of a box's outline that is cut off, and the rectangle of the rest."""
    if not len(pixels := camera.edges_px(corners_m).reshape(-1, 2)):
        return 1, [0, 0, 0, 0]
    whole = np.array([pixels.min(0), pixels.max(0)])
    inside = whole.clip(0, np.subtract(camera.size_px, 1))
    if not (share := np.ptp(inside, axis=0).prod() / np.ptp(whole, axis=0).prod()) > 0:
        return 1, [0, 0, 0, 0]
    return 1 - share, inside.ravel().tolist()
