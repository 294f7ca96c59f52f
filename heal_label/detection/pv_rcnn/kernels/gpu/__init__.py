"""The `Kernels` of a GPU, in PyTorch and Triton."""

from heal_label.detection.pv_rcnn.kernels.gpu.neighbours import ball_query, farthest_points
from heal_label.detection.pv_rcnn.kernels.gpu.products import convolve, pack, pool, weight_gradient
from heal_label.detection.pv_rcnn.kernels.gpu.suppression import suppress
from heal_label.detection.pv_rcnn.kernels.gpu.tables import neighbour_table, transpose_table

__all__ = [
    "ball_query",
    "convolve",
    "farthest_points",
    "neighbour_table",
    "pack",
    "pool",
    "suppress",
    "transpose_table",
    "weight_gradient",
]
