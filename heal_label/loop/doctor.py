"""Finding what would keep the loop from working well."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.geometry.ground import GROUND_M
from heal_label.geometry.levelling import GroundPlane, find_ground_plane
from heal_label.loop import detectors
from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.loop.reports import Check, Diagnosis
from heal_label.loop.tasks import project
from heal_label.selection.orders import spread_out
from heal_label.workspace.records import frames, models, sources
from heal_label.workspace.store import Store, damage_explained

_FRAMES_A_SOURCE = 5
_MIN_FREE_BYTES = 2**30
_USUAL_REACH_M = 3, 300  # of nine points in ten
_MAX_TILT_DEG, _OTHER_AXIS_DEG, _MAX_GROUND_OFFSET_M = 4, 60, 0.4
_MIN_INSIDE = 0.25


def examine(store: Store, connect: Callable[[], AnnotationTool]) -> Diagnosis:
    examinations = {
        "Disk": partial(_disk, store),
        "Model and device": partial(_model, store),
        "Label Studio": partial(_server, store, connect),
    } | {f"Scans {name}": partial(_scans, store, name) for name in sources.names(store)}
    if store.settings.scoring.ray:
        examinations["Ray"] = partial(_cluster, store)
    checks = []
    for subject, examination in examinations.items():
        try:
            with damage_explained():
                checks.append(Check(subject, True, examination()))
        except HealLabelError as problem:
            checks.append(Check(subject, False, str(problem)))
    return Diagnosis(checks)


def _disk(store: Store) -> str:
    free_bytes = shutil.disk_usage(store.root).free
    if free_bytes < _MIN_FREE_BYTES:
        raise HealLabelError(f"Only {free_bytes / 1e6:,.0f} MB are free. Make room.")
    store.require_sound()
    return f"{free_bytes / 1e9:,.0f} GB are free, and the database is sound."


def _model(store: Store) -> str:
    from heal_label.detection.devices import forget_checks, usable_devices

    forget_checks()  # a driver may have been mended since
    devices = usable_devices(store.settings.device)
    where = "the CPU" if devices == ("cpu",) else f"{', '.join(devices)}, which agrees with the CPU"
    if not (model := models.current(store)):
        return f"There is no model yet. It will run on {where}."
    detectors.load_model(store, model)
    return f"{model.path} loads on {where}."


def _cluster(store: Store) -> str:
    from heal_label.loop.scoring.executors import executor_of

    with executor_of(store.settings, sys.maxsize) as cluster:
        return f"It has room for {cluster.size} workers."


def _server(store: Store, connect: Callable[[], AnnotationTool]) -> str:
    tool = connect()
    if not project.exists(store):
        return "It accepts the token. The first push will make the project."
    return f"The project is at {project.open_existing(store, tool)}"


def _scans(store: Store, source: str) -> str:
    """As the model sees them: after the mount, and on the source's scale of intensity."""
    chosen = spread_out(frames.of_source(store, source))[:_FRAMES_A_SOURCE]
    findings = [dict(_faults(store, frames.load_points(store, frame))) for frame in chosen]
    # One frame may be in a tunnel or on a ramp.
    counts = Counter(kind for found in findings for kind in found)
    usual = {k: text for x in findings for k, text in x.items() if 2 * counts[k] > len(chosen)}
    if usual:
        raise HealLabelError(" ".join(usual.values()))
    return f"Units, axes, ground and intensity suit the model, in {len(chosen)} sampled."


def _faults(store: Store, points: Points) -> Iterator[tuple[str, str]]:
    if not np.ptp(points[:, 3]):
        yield (
            "intensity",
            "These scans have no intensity values. Detection will use their shape alone.",
        )
    elif (median := np.median(points[:, 3])) > 0.95 or np.quantile(points[:, 3], 0.95) < 0.05:
        shade = "white" if median > 0.95 else "black"
        yield "intensity", f"The intensity is nearly all {shade}. Add them with --intensity-range."

    reach = np.quantile(np.linalg.norm(points[:, :3], axis=1), 0.9)
    if not _USUAL_REACH_M[0] < reach < _USUAL_REACH_M[1]:
        yield "units", f"Most points lie within {reach:,.1f} of the origin. Convert them to metres."
    elif (plane := find_ground_plane(points[:, :3])) is None:
        yield "ground", "No ground shows near the origin. Check that the units are metres."
    elif fault := _fault_of_ground(plane, knows_ground=not is_yaml(store.settings.preset)):
        mount = ",".join(f"{x:g}" for x in plane.mount)
        yield (
            "ground plane",
            f"{fault} If they have no mount yet, add them again with --mount={mount}.",
        )
    elif (inside := detectors.region(store).contains(points).mean()) < _MIN_INSIDE:
        yield (
            "range",
            f"Only {inside:.0%} of the points lie within the model's range. Check x and y.",
        )


def _fault_of_ground(plane: GroundPlane, knows_ground: bool) -> str | None:
    tilt_deg, origin_height_m = plane.tilt_deg, plane.origin_height_m
    if tilt_deg > _OTHER_AXIS_DEG:
        return "The z axis does not point up."
    if tilt_deg > _MAX_TILT_DEG:
        return f"The ground is tilted by {tilt_deg:.0f}°."
    if knows_ground and abs(origin_height_m + GROUND_M) > _MAX_GROUND_OFFSET_M:
        return f"The ground is at z = {-origin_height_m:.1f} m, and the model expects {GROUND_M}."
    return None
