"""A frame as points, lines and captions, for any renderer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import ImageColor

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes, axes_of, footprint_corners
from heal_label.geometry.ground import GROUND_M
from heal_label.integrations.viewer.editing import Editor
from heal_label.integrations.viewer.scene.display import Colouring, Display, Layer
from heal_label.integrations.viewer.scene.pointing import NOSE_M
from heal_label.rendering.bev import palette
from heal_label.rendering.conflict import FULL_GLOW, RING_SIGMAS
from heal_label.rendering.pen import GLOW_COLOUR, VIEW_COLOURS, class_colour, letter_of
from heal_label.review.case import Case
from heal_label.review.mistakes import Finding
from heal_label.selection.explanation import conflict_at
from heal_label.selection.mixtures import Mixtures

type Colour = Sequence[int]

BACKGROUND, WHITE, SUBMISSION_COLOUR = (10, 13, 20), (255, 255, 255), (196, 170, 255)
REJECTED_COLOUR = 140, 140, 140
RAMPS: dict[Colouring, list[Colour]] = {
    Colouring.INTENSITY: [(50, 40, 120), (40, 160, 150), (200, 225, 60), WHITE],
    Colouring.CONFLICT: [(105, 112, 125), GLOW_COLOUR, (255, 200, 240)],
}
_GUIDE_COLOUR = 48, 58, 76
_OUTSIDE_BRIGHTNESS, _GROUND_BRIGHTNESS = 0.4, 1.35
_DASHES = 4
_RINGS_M = range(10, 71, 10)
_LOOP = [[0, 1], [1, 2], [2, 3], [3, 0]]
_BOX_EDGES = [*_LOOP, *np.add(_LOOP, 4), *([x, x + 4] for x in range(4))]
_TURNS_RAD = np.linspace(0, 2 * np.pi, 73)
_CIRCLE = np.column_stack([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD), 0 * _TURNS_RAD])


@dataclass(frozen=True)
class Lines:
    ends_m: Floats
    """(E, 2, 3)"""
    colour: Colour
    width_px: float


@dataclass(frozen=True)
class Caption:
    place_px: Floats
    """Of its middle."""
    text: str
    colour: Colour


def colour_of(case: Case, label: str) -> Colour:
    return ImageColor.getrgb(class_colour(case.classes.index(label)))


def point_colours(case: Case, colouring: Colouring) -> Floats:
    """(N, 3) from 0 to 1. What is not to be labelled is dim."""
    points = case.scan.points
    if colouring is Colouring.HEIGHT:  # as in the annotators' picture
        table = np.frombuffer(palette(), np.uint8).reshape(-1, 3) / 255
        table[table.max(1) < 0.6] *= _GROUND_BRIGHTNESS  # single pixels look darker than its dots
        steps = case.scan.shades
    else:
        ramp = np.divide(RAMPS[colouring], 255)
        places = np.linspace(0, len(ramp) - 1, 256)
        table = np.transpose([np.interp(places, range(len(ramp)), x) for x in ramp.T])
        values: Floats = points[:, 3]
        if colouring is Colouring.CONFLICT:
            values = (
                conflict_at(case.heal.mixtures, points) / FULL_GLOW if case.heal else 0 * values
            )
        steps = (255 * np.sqrt(values.clip(0, 1))).astype(np.uint8)
    both = np.vstack([table * _OUTSIDE_BRIGHTNESS, table]).astype(np.float32)
    colours: Floats = both.take(steps + len(table) * case.scan.region.contains(points), axis=0)
    return colours


def guides(case: Case) -> Lines:
    """Rings 10 m apart, and the edge of what is labelled."""
    corners = case.scan.region.corners
    edge = np.column_stack([corners, np.zeros(len(corners))])
    paths = [*(range_m * _CIRCLE for range_m in _RINGS_M), np.vstack([edge, edge[:1]])]
    ends_m = np.concatenate([_segments(x) for x in paths]) + np.array([0, 0, GROUND_M])
    return Lines(ends_m, _GUIDE_COLOUR, 1.5)


def lines(case: Case, editor: Editor, display: Display) -> Iterator[Lines]:
    def of(boxes: Boxes, colour: Colour, width_px: float) -> Lines:
        shown = boxes.geometry[display.viewpoint.shows(boxes.geometry[:, :3])]
        return Lines(_outlines(shown), colour, width_px)

    unboxed = [x.box for x in case.inspector.without_a_box(editor.boxes)]
    layers, boxes, submission = display.layers, editor.boxes, case.submission
    if Layer.BOXES in layers:
        is_selected = np.arange(len(boxes)) == editor.selected
        for label in set(boxes.labels.tolist()):
            yield of(boxes[(boxes.labels == label) & ~is_selected], colour_of(case, label), 2)
        yield of(boxes[is_selected], WHITE, 2.5)
        yield of(case.rejected, REJECTED_COLOUR, 1.5)
    if Layer.SUBMISSION in layers and submission:
        is_alike = (submission.boxes.geometry[:, None] == boxes.geometry).all(2).any(1)
        yield of(submission.boxes[~is_alike | (Layer.BOXES not in layers)], SUBMISSION_COLOUR, 1.5)
    if Layer.BOXES in layers and unboxed:
        yield of(Boxes.concatenate(unboxed), GLOW_COLOUR, 1.5)
    for view, layer in enumerate((Layer.FIRST_VIEW, Layer.SECOND_VIEW)):
        if layer in layers and case.views:
            yield _dashed(of(case.views[view], VIEW_COLOURS[view], 1.5), phase=view)
        if Layer.GAUSSIANS in layers and case.heal:
            mixtures = case.heal.mixtures
            rows = (mixtures.views == view) & display.viewpoint.shows(mixtures.means_m)
            yield Lines(_ellipsoids(mixtures, np.flatnonzero(rows).tolist()), VIEW_COLOURS[view], 1)


def captions(
    case: Case, boxes: Boxes, findings: Sequence[Finding], display: Display, text_px: int
) -> list[Caption]:
    """Boxes have numbers above them and conflicts letters below, as in Label Studio."""
    found: list[Caption] = []

    def write(box: Floats, text: str, colour: Colour = GLOW_COLOUR, is_below: bool = False) -> None:
        corners_px = display.viewpoint.to_pixels(np.vstack([_corners(box), box[:3]]))
        if np.isfinite(corners_px).all():
            row = corners_px[:, 1].max() + text_px if is_below else corners_px[:, 1].min() - text_px
            place_px = np.array([corners_px[-1, 0], row])
            while any(
                (abs(x.place_px - place_px) < [text_px * len(x.text + text) / 4, text_px]).all()
                for x in found
            ):
                place_px[1] += text_px if is_below else -text_px
            found.append(Caption(place_px, text, colour))

    doubted = {x.row: x.mistake for x in reversed(findings)}
    for row, box in enumerate(boxes.geometry if Layer.BOXES in display.layers else ()):
        if row in doubted:
            write(box, f"{row + 1} {doubted[row]}?")
        else:
            write(box, str(row + 1), colour_of(case, boxes.labels[row]))
    for finding in (x for x in findings if x.row is None):
        write(finding.box.geometry[0], f"{finding.mistake}?")
    if display.layers & {Layer.FIRST_VIEW, Layer.SECOND_VIEW, Layer.GAUSSIANS}:
        for index, conflict in enumerate(case.conflicts):
            write(conflict.boxes.geometry[0], letter_of(index), is_below=True)
    return found


def _corners(box: Floats) -> Floats:
    heights_m = np.repeat(box[2] + np.array([-0.5, 0.5]) * box[5], 4)
    return np.column_stack([np.tile(footprint_corners(box[None])[0], (2, 1)), heights_m])


def _outlines(geometry: Floats) -> Floats:
    """Each box's twelve edges, and an arrow out of its nose."""
    parts = [np.empty((0, 2, 3))]
    for box in geometry:
        ahead, left, up = axes_of(box)
        tip_m = box[:3] + (box[3] / 2 + NOSE_M) * ahead
        ends = [-ahead, *(x / 5 - ahead / 2.5 for x in (left, -left, up, -up))]
        parts += [_corners(box)[_BOX_EDGES], np.array([[tip_m, tip_m + NOSE_M * x] for x in ends])]
    return np.concatenate(parts)


def _dashed(lines: Lines, phase: int) -> Lines:
    """Where two of different phases coincide, their dashes take turns."""
    shares = (np.arange(_DASHES)[:, None] + (np.array([0, 0.4]) + phase / 2)) / _DASHES
    starts_m, ends_m = lines.ends_m[:, None, None, 0], lines.ends_m[:, None, None, 1]
    dashes_m = starts_m + (ends_m - starts_m) * shares[..., None]
    return replace(lines, ends_m=dashes_m.reshape(-1, 2, 3))


def _ellipsoids(mixtures: Mixtures, rows: Sequence[int]) -> Floats:
    circle = _CIRCLE[::3]
    levels = [np.sqrt(1 - z * z) * circle + np.array([0, 0, z]) for z in (-0.6, 0, 0.6)]
    sphere = np.concatenate(
        [*map(_segments, [*levels, circle[:, [0, 2, 1]], circle[:, [2, 0, 1]]])]
    )
    radii_m = RING_SIGMAS * np.sqrt(mixtures.variances_m2[rows, None, None])
    ends_m: Floats = (mixtures.means_m[rows, None, None] + radii_m * sphere).reshape(-1, 2, 3)
    return ends_m


def _segments(path_m: Floats) -> Floats:
    return np.stack([path_m[:-1], path_m[1:]], axis=1)
