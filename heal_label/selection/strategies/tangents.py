"""KECOR's proxy of the second stage, and a sketch of each frame's gradient in it."""

import itertools
import math

import torch
from torch import Tensor, nn

from heal_label.arrays import Floats

_HIDDEN, _SKETCH = (512, 100), 512
_STEPS, _RATE = 10, 0.02


class Proxy:
    def __init__(self, sample: Floats, outputs: int, seed: int) -> None:
        """Its inputs are standardised by the sample."""
        self._mean, self._spread = sample.mean(0), float(sample.std()) or 1.0
        widths = list(itertools.pairwise([sample.shape[1], *_HIDDEN, outputs]))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._layers = nn.ModuleList(nn.Linear(*x) for x in widths)
            self._sketches = [[torch.randn(x, _SKETCH) for x in (a + 1, b)] for a, b in widths]

    def fit(self, inputs: Floats, targets: Floats) -> None:
        optimiser = torch.optim.Adam(self._layers.parameters(), _RATE)
        for _ in range(_STEPS):
            optimiser.zero_grad()
            nn.functional.mse_loss(
                self._run(inputs)[1][-1], torch.tensor(targets).float()
            ).backward()
            optimiser.step()

    def tangents(self, inputs: Floats, whitening: Floats | None = None) -> Floats:
        """A layer's gradient is an outer product, so its two factors can be projected apart."""
        ins, outs = self._run(inputs)
        slopes = torch.autograd.grad(outs[-1].sum(), outs)
        parts = [
            (nn.functional.pad(before, (0, 1), value=1) @ of_inputs) * (slope @ of_slopes)
            for before, slope, (of_inputs, of_slopes) in zip(
                ins, slopes, self._sketches, strict=True
            )
        ]
        tangents = torch.stack(parts).sum(0).detach() / math.sqrt(_SKETCH)
        # Not left to NumPy, whose threads would fight with PyTorch's for the cores.
        return (tangents if whitening is None else tangents @ torch.from_numpy(whitening)).numpy()

    def _run(self, inputs: Floats) -> tuple[list[Tensor], list[Tensor]]:
        """What goes into each layer, and what comes out."""
        ins, outs = [torch.tensor((inputs - self._mean) / self._spread).float()], []
        for layer in self._layers:
            outs.append(layer(ins[-1]))
            ins.append(nn.functional.silu(outs[-1]))
        return ins[:-1], outs
