"""One small detection on a GPU, against the CPU's."""

import warnings
from importlib import import_module

import numpy as np
import torch

from heal_label.arrays import Points
from heal_label.detection.pv_rcnn import checkpoint
from heal_label.detection.pv_rcnn.inference import Inference
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import GROUND_M
from heal_label.geometry.overlap import iou_3d
from heal_label.templates import TEMPLATES

_WEIGHTS = TEMPLATES / "presets" / "kitti-small.safetensors"
_BOXES_COMPARED, _SAME_BOX_IOU, _SAME_SCORE = 10, 0.95, 0.02


def fault_of(device: str) -> str | None:
    """What is wrong with a GPU. It raises `HealLabelError` for a fault that may pass."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, of a GPU that is too old
            on_gpu = _detections(device)
    except torch.OutOfMemoryError, HealLabelError:
        raise HealLabelError("it has no free memory") from None
    except Exception as error:  # those of Triton and of CUDA have no common base
        return f"our kernels do not run on it ({first_line(error)})"
    return None if agree(on_gpu, _detections("cpu")) else "it finds other boxes than the CPU"


def require_triton() -> None:
    try:
        import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # it builds its launcher here, which can fail in many ways
        raise HealLabelError(
            f"it needs Triton, a C compiler and Python's headers ({first_line(error)})"
        ) from None


def agree(on_gpu: Boxes, on_cpu: Boxes) -> bool:
    """On the CPU's most confident boxes. Rounding may tip one of NMS's choices."""
    best = on_cpu[:_BOXES_COMPARED]
    is_same = iou_3d(best.geometry, on_gpu.geometry) > _SAME_BOX_IOU
    is_same &= np.abs(best.scores[:, None] - on_gpu.scores) < _SAME_SCORE
    return bool((~is_same.any(1)).sum() <= 1)


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def _detections(device: str) -> Boxes:
    network = checkpoint.load(_WEIGHTS, "kitti-small").to(device).eval()
    return Inference(network).find([_car_park()])[0].boxes


def _car_park() -> Points:
    """Eight cars, each as the surfaces of a body and a cabin."""
    random = np.random.default_rng(0)
    parts = [random.uniform([3, -12, GROUND_M], [30, 12, GROUND_M], (4000, 3))]
    for x_m, y_m in np.ndindex(4, 2):
        for size_m, centre_height_m in (((4, 1.7, 0.7), 0.55), ((2.2, 1.5, 0.6), 1.2)):
            inside = random.uniform(-1, 1, (300, 3))
            surface = inside / np.abs(inside).max(1, keepdims=True)
            centre_m = 8 + 6 * x_m, 8 * y_m - 4, GROUND_M + centre_height_m
            parts.append(surface * size_m / 2 + centre_m)
    return np.pad(np.concatenate(parts), [(0, 0), (0, 1)], constant_values=0.2).astype(np.float32)
