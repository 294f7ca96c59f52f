"""Crossing between PyTorch, on any device, and the kernels' NumPy arrays."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_array(tensor: Tensor) -> NDArray[Any]:
    """A contiguous array, which shares a contiguous CPU tensor's memory."""
    return tensor.detach().contiguous().cpu().numpy()


def to_tensor(array: NDArray[Any], beside: Tensor) -> Tensor:
    """The array on another tensor's device; a float array takes its precision too."""
    dtype = beside.dtype if array.dtype.kind == "f" else None
    tensor = torch.as_tensor(array, dtype=dtype)
    # From any other memory, the copy would wait for all that the GPU has still to do.
    pinned = tensor.contiguous().pin_memory() if beside.is_cuda else tensor
    return pinned.to(beside.device, non_blocking=True)
