"""The GPU's path through the network, on a machine that may have none.

As a program, it takes the `kitti` network through that path on PyTorch's meta device, whose tensors
have no values. So whatever would wait for a GPU fails, as does mixing devices. Each kernel that
would be launched is compiled for an H100.
"""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from heal_label.detection.pv_rcnn import kernels
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.inference import Inference
from heal_label.detection.pv_rcnn.network.model import Network


@contextmanager
def gpu_kernels(device):
    from heal_label.detection.pv_rcnn.kernels import gpu

    with pytest.MonkeyPatch.context() as patch:
        if device == "cpu":
            patch.setattr(kernels, "import_module", lambda _: gpu)
            # The interpreter takes its time by the tile. test_kernels.py has the real sizes.
            patch.setattr(gpu.products, "_ROWS", 4096)
            patch.setattr(gpu.products, "_MOST_INPUTS", 64)
            patch.setitem(gpu.neighbours._SAMPLING, "POINTS", 2**15)
            patch.setitem(gpu.neighbours._QUERYING, "CENTRES", 512)
        yield


@contextmanager
def inference(network, device):
    with gpu_kernels(device), pytest.MonkeyPatch.context() as patch:
        patch.setattr("heal_label.detection.pv_rcnn.frozen.IncrementalBev", lambda *_: None)
        made = Inference(copy.deepcopy(network).to(device))
        made._at_once = 8
        yield made


class _AbsentH100:
    """As much of a driver as Triton needs to compile."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 90, 32)


def dry_run():
    import triton

    compiled, run = set(), triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **options):
        assert all(x.is_meta for x in arguments if torch.is_tensor(x)), kernel.__name__
        assert run(kernel, *arguments, grid=grid, warmup=True, **options).asm["cubin"]
        compiled.add(kernel.__name__)

    triton.runtime.driver.set_active(_AbsentH100())
    triton.JITFunction.run = compile_only
    network, random = Network(Config.preset("kitti")).to("meta"), np.random.default_rng(0)
    clouds = [random.uniform(-2, 1, (x, 4)).astype(np.float32) for x in (500, 300)]
    assert Inference(network).candidates(clouds, False).rows.shape == (2, 100, 10)
    network.train().encode(clouds).keypoint_logits.sum().backward()
    print(*sorted(compiled))


if __name__ == "__main__":
    dry_run()
