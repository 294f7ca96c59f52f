"""Average precision by the rules of KITTI's object benchmark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats, Ints, Mask
from heal_label.detection.sample import LOOKALIKES
from heal_label.formats.labels.kitti import DONT_CARE
from heal_label.formats.labels.kitti_results import FrameIds, Objects, read_folders
from heal_label.geometry.overlap import iou_3d, iou_bev
from heal_label.jit import kernel

type KittiPrecisions = dict[str, dict[str, dict[str, list[float | None]]]]
"""Percent, by class, then "3d", "bev", "2d" or "aos", then "R40" or "R11", then difficulty."""


@dataclass(frozen=True)
class _Difficulty:
    min_height_px: int
    max_occlusion: int
    max_truncation: float


@dataclass(frozen=True)
class _Pairs:
    """Labels and detections that overlap, by their rows."""

    truth_rows: Ints
    found_rows: Ints
    ious: Floats

    def __getitem__(self, rows: Ints | Mask) -> _Pairs:
        return _Pairs(self.truth_rows[rows], self.found_rows[rows], self.ious[rows])


@dataclass(frozen=True)
class _Roles:
    """For one class and difficulty. A match with a neutral box is neither right nor wrong."""

    counted: Mask
    neutral: Mask


_MIN_IOUS = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
_DIFFICULTIES = _Difficulty(40, 0, 0.15), _Difficulty(25, 1, 0.3), _Difficulty(25, 2, 0.5)
_RECALL_STEPS = 40
_SAMPLES = {"R40": slice(1, None), "R11": slice(None, None, 4)}
_UNKNOWN_ALPHA = -10


def evaluate_kitti(
    label_dir: str | Path, result_dir: str | Path, ids: FrameIds = None
) -> KittiPrecisions:
    """Judge a folder of result files as KITTI's devkit does.

    `ids` is a file that lists frames, or their names. By default, all with a label file count.
    Each list in the answer is easy, moderate, hard. A figure is None where no label counts, and
    AOS is None if any detection has an alpha of -10.
    """
    truth, found = read_folders(Path(label_dir), Path(result_dir), ids)
    pairs, unlabelled_shares = _overlaps(truth, found)
    has_alphas = _UNKNOWN_ALPHA not in found.alphas_rad
    results: KittiPrecisions = {}
    for label, min_iou in _MIN_IOUS.items():
        curves: dict[str, list[Floats | None]] = {name: [] for name in (*pairs, "aos")}
        for difficulty in _DIFFICULTIES:
            roles = _roles(truth, found, label, difficulty)
            for space, near in pairs.items():
                # A DontCare region has no place in 3D, so it excuses detections only in 2D.
                excused = (unlabelled_shares > min_iou) & (space == "2d")
                both = _curves(truth, found, *roles, near[near.ious > min_iou], excused)
                curves[space].append(both[0] if both else None)
                if space == "2d":
                    curves["aos"].append(both[1] if both and has_alphas else None)
        results[label] = {name: _averages(by_level) for name, by_level in curves.items()}
    return results


def _overlaps(truth: Objects, found: Objects) -> tuple[dict[str, _Pairs], Floats]:
    """The pairs that may match, and the most of each detection that a DontCare region covers."""
    parts: dict[str, list[tuple[Ints, Ints, Floats]]] = {"3d": [], "bev": [], "2d": []}
    unlabelled, unlabelled_shares = truth.labels == DONT_CARE, np.zeros(len(found.labels))
    truth_areas, found_areas = (
        (x.rectangles_px[:, 2] - x.rectangles_px[:, 0]) * x.heights_px for x in (truth, found)
    )
    for t, f in zip(truth.frame_rows, found.frame_rows, strict=True):
        shared = _shared_pixels(truth.rectangles_px[t], found.rectangles_px[f])
        unlabelled_shares[f] = _ratio(shared[unlabelled[t]].max(0, initial=0), found_areas[f])
        for space, iou in (
            ("3d", iou_3d(truth.geometry[t], found.geometry[f])),
            ("bev", iou_bev(truth.geometry[t], found.geometry[f])),
            ("2d", _ratio(shared, truth_areas[t, None] + found_areas[f] - shared)),
        ):
            rows, columns = (iou > min(_MIN_IOUS.values())).nonzero()
            parts[space].append((rows + t.start, columns + f.start, iou[rows, columns]))
    pairs = {x: _Pairs(*map(np.concatenate, zip(*parts[x], strict=True))) for x in parts}
    return pairs, unlabelled_shares


def _shared_pixels(first: Floats, second: Floats) -> Floats:
    a, b = first[:, None], second[None]
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    shared: Floats = sides[..., 0] * sides[..., 1]
    return shared


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, 1e-12)


def _roles(
    truth: Objects, found: Objects, label: str, difficulty: _Difficulty
) -> tuple[_Roles, _Roles]:
    names = [label.casefold(), LOOKALIKES.get(label, label).casefold()]
    counted = (
        (truth.labels == names[0])
        & (truth.heights_px > difficulty.min_height_px)
        & (truth.occlusions <= difficulty.max_occlusion)
        & (truth.truncations <= difficulty.max_truncation)
    )
    # As in the devkit, a small detection is neutral whatever its class, and may take a label.
    small = np.abs(found.heights_px) < difficulty.min_height_px
    return (
        _Roles(counted, np.isin(truth.labels, names) & ~counted),
        _Roles((found.labels == names[0]) & ~small, small),
    )


def _curves(
    truth: Objects,
    found: Objects,
    truth_roles: _Roles,
    found_roles: _Roles,
    pairs: _Pairs,
    excused: Mask,
) -> tuple[Floats, Floats] | None:
    """The envelopes of precision and of orientation similarity, at each step of recall."""
    if not (label_count := int(truth_roles.counted.sum())):
        return None
    pairs = pairs[
        (truth_roles.counted | truth_roles.neutral)[pairs.truth_rows]
        & (found_roles.counted | found_roles.neutral)[pairs.found_rows]
    ]

    def right_of(matches: _Pairs) -> _Pairs:
        return matches[
            truth_roles.counted[matches.truth_rows] & found_roles.counted[matches.found_rows]
        ]

    # The cuts come from each label's surest detection, but precision from its closest one.
    surest = right_of(_matched(_ranked(pairs, found.scores[pairs.found_rows])))
    pairs = _ranked(pairs, pairs.ious * found_roles.counted[pairs.found_rows])
    liable = found_roles.counted & ~excused
    pair_scores, liable_scores = found.scores[pairs.found_rows], found.scores[liable]
    curves = np.zeros((2, _RECALL_STEPS + 1))
    for step, cut in enumerate(_score_cuts(found.scores[surest.found_rows], label_count)):
        matches = _matched(pairs[pair_scores >= cut])
        right = right_of(matches)
        wrong_count = np.count_nonzero(liable_scores >= cut) - liable[matches.found_rows].sum()
        turns_rad = truth.alphas_rad[right.truth_rows] - found.alphas_rad[right.found_rows]
        curves[:, step] = len(turns_rad), (1 + np.cos(turns_rad)).sum() / 2
        curves[:, step] /= max(len(turns_rad) + int(wrong_count), 1)
    precision, similarity = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    return precision, similarity


def _score_cuts(right_scores: Floats, label_count: int) -> list[float]:
    """The score whose recall is nearest to each step.

    No detection serves two steps, which is why 40 labels or fewer cannot reach an AP of 100.
    """
    scores, cuts = np.sort(right_scores)[::-1], list[float]()
    recalls = np.arange(1, len(scores) + 1) / label_count
    row, target = 0, 0.0
    while row < len(scores):
        row += int(np.count_nonzero(recalls[row + 1 :] - target < target - recalls[row:-1]))
        cuts.append(scores[row])
        # Summed, not multiplied, so that rounding settles ties as it does in the devkit.
        row, target = row + 1, target + 1 / _RECALL_STEPS
    return cuts


def _ranked(pairs: _Pairs, merits: Floats) -> _Pairs:
    """Labels choose in the order of their file, and of equal detections take the first."""
    return pairs[np.lexsort((pairs.found_rows, -merits, pairs.truth_rows))]


def _matched(ranked: _Pairs) -> _Pairs:
    if not len(ranked.ious):
        return ranked
    taken = np.zeros(ranked.found_rows.max() + 1, np.bool_)
    return ranked[_first_free(ranked.truth_rows, ranked.found_rows, taken)]


@kernel
def _first_free(truth_rows: Ints, found_rows: Ints, taken: Mask) -> Mask:
    chosen, served = np.zeros(len(truth_rows), np.bool_), -1
    for i in range(len(truth_rows)):
        if truth_rows[i] != served and not taken[found_rows[i]]:
            chosen[i] = taken[found_rows[i]] = True
            served = truth_rows[i]
    return chosen


def _averages(curves: list[Floats | None]) -> dict[str, list[float | None]]:
    return {
        name: [None if x is None else float(100 * x[steps].mean()) for x in curves]
        for name, steps in _SAMPLES.items()
    }
