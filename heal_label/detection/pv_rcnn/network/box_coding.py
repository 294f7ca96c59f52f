"""Boxes as offsets from reference boxes, and other box arithmetic that needs gradients."""

import math

import torch
from torch import Tensor


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    return torch.cat(
        [
            (boxes[..., :3] - references[..., :3]) / _units(references),
            (boxes[..., 3:6] / references[..., 3:6]).log(),
            boxes[..., 6:] - references[..., 6:],
        ],
        dim=-1,
    )


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    return torch.cat(
        [
            deltas[..., :3] * _units(references) + references[..., :3],
            # The bound is far beyond any real object, and keeps a young model's boxes finite.
            deltas[..., 3:6].clamp(-6, 6).exp() * references[..., 3:6],
            deltas[..., 6:] + references[..., 6:],
        ],
        dim=-1,
    )


def encode_in_own_frame(boxes: Tensor, references: Tensor) -> Tensor:
    """Like `encode`, along the references' own axes. A half turn counts as no turn."""
    centres = _turn(boxes[..., :3] - references[..., :3], -references[..., 6])
    yaw = (boxes[..., 6:] - references[..., 6:] + math.pi / 2) % math.pi - math.pi / 2
    return encode(torch.cat([centres, boxes[..., 3:6], yaw], dim=-1), _at_origin(references))


def decode_in_own_frame(deltas: Tensor, references: Tensor) -> Tensor:
    local = decode(deltas, _at_origin(references))
    centres = _turn(local[..., :3], references[..., 6]) + references[..., :3]
    return torch.cat([centres, local[..., 3:6], local[..., 6:] + references[..., 6:]], dim=-1)


def _turn(xyz: Tensor, angle_rad: Tensor) -> Tensor:
    x, y, z = xyz.unbind(-1)
    cos, sin = angle_rad.cos(), angle_rad.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos, z], dim=-1)


def place_in_boxes(fractions: Tensor, boxes: Tensor) -> Tensor:
    """(..., P, 3) positions of P points, given in fractions of each box's size from its centre."""
    boxes = boxes[..., None, :]
    return _turn(fractions * boxes[..., 3:6], boxes[..., 6]) + boxes[..., :3]


def _units(references: Tensor) -> Tensor:
    diagonal = references[..., 3:5].norm(dim=-1)
    return torch.stack([diagonal, diagonal, references[..., 5]], dim=-1)


def _at_origin(boxes: Tensor) -> Tensor:
    return torch.nn.functional.pad(boxes[..., 3:6], (3, 1))
