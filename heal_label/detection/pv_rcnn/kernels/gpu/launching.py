"""Starting a Triton kernel. It is compiled at its first use, and cached on disk."""

from typing import Any

import torch
from torch import Tensor


def launch(
    kernel: Any, grid: tuple[int, ...], out: Tensor, *arguments: Any, **options: Any
) -> None:
    """On the device of `out`, which is the kernel's first argument."""
    options.setdefault("enable_fp_fusion", True)  # Triton's own default is about to change
    if out.numel():
        dense = (x.contiguous() if isinstance(x, Tensor) else x for x in arguments)
        with torch.cuda.device_of(out):
            kernel[grid](out, *dense, **options)
