"""Active learning for LiDAR: choose frames, label them in Label Studio, retrain, repeat."""

from importlib import import_module
from typing import TYPE_CHECKING

from heal_label.errors import HealLabelError

if TYPE_CHECKING:
    from heal_label.api import Workspace
    from heal_label.detection.detector import Detector
    from heal_label.detection.pv_rcnn.detector import load_detector
    from heal_label.evaluation.kitti_protocol import evaluate_kitti
    from heal_label.formats.clouds.reading import read_points
    from heal_label.geometry.boxes import Boxes
    from heal_label.geometry.fitting import fit_height
    from heal_label.selection.heal import heal_score
    from heal_label.selection.strategies.base import Strategy

__all__ = [
    "Boxes",
    "Detector",
    "HealLabelError",
    "Strategy",
    "Workspace",
    "evaluate_kitti",
    "fit_height",
    "heal_score",
    "load_detector",
    "read_points",
]

# Imported at first use: PyTorch alone takes longer to load than `status` may take to answer.
_MODULES = {
    "Boxes": "geometry.boxes",
    "Detector": "detection.detector",
    "Strategy": "selection.strategies.base",
    "Workspace": "api",
    "evaluate_kitti": "evaluation.kitti_protocol",
    "fit_height": "geometry.fitting",
    "heal_score": "selection.heal",
    "load_detector": "detection.pv_rcnn.detector",
    "read_points": "formats.clouds.reading",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
