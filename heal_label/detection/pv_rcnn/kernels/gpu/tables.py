"""Tables, by binary search among the sorted keys."""

import numpy as np
import torch
from torch import Tensor

from heal_label.detection.pv_rcnn.kernels.voxels import SHIFTS, Zyx
from heal_label.detection.pv_rcnn.tensors import to_tensor


def neighbour_table(keys: Tensor, out_keys: Tensor, size: Zyx, stride: Zyx, padding: Zyx) -> Tensor:
    shifts, strides = (to_tensor(np.array(x), keys) for x in (SHIFTS, (1, *stride)))
    centres = ((out_keys[:, None] >> shifts & 0xFFFF) * strides << shifts).sum(1, keepdim=True)
    taps = (np.array(list(np.ndindex(size))) - padding) @ (1 << SHIFTS[1:])
    wanted = centres + to_tensor(taps, keys)
    rows = torch.searchsorted(keys, wanted, out_int32=True).clamp_(max=len(keys) - 1)
    return torch.where(keys[rows] == wanted, rows, -1)


def transpose_table(table: Tensor, input_count: int) -> Tensor:
    transposed = table.new_full((input_count + 1, table.shape[1]), -1)
    readers = torch.arange(len(table), dtype=table.dtype, device=table.device)[:, None]
    # Taps that read nothing write to the spare last row.
    return transposed.scatter_(0, table.long() % len(transposed), readers.expand_as(table))[:-1]
