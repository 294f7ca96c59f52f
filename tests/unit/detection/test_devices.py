"""Which device `auto` takes. The GPUs are imitated, unless TEST_GPU has let a real one be seen."""

import sys

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection import devices
from heal_label.detection.pv_rcnn import gpu_check


@pytest.fixture(autouse=True)
def _nothing_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    devices.forget_checks()
    yield
    devices.forget_checks()


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", {"cuda:0": "V100", "cuda:1": "H100"}.get)


@pytest.fixture
def checked(two_gpus, monkeypatch):
    """The GPUs that have been checked, of which the first is too old."""
    names = []

    def check(gpu):
        names.append(gpu)
        return "it is too old" if gpu == "cuda:0" else None

    monkeypatch.setattr(gpu_check, "require_triton", lambda: None)
    monkeypatch.setattr(devices, "_checked_apart", check)
    return names


@pytest.mark.slow
def test_the_check_passes_on_a_device_that_works(gpu):
    assert len(gpu_check._detections("cpu")) >= 5
    assert devices._checked_apart(gpu) is None


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: hl.Boxes(),
        lambda x: x.with_geometry(x.geometry + np.eye(7)[0] / 2),
        lambda x: hl.Boxes(x.geometry, x.labels, x.scores / 2),
    ],
    ids=["nothing", "shifted", "less sure"],
)
def test_the_check_notices_other_boxes(monkeypatch, spoil):
    boxes = gpu_check._detections("cpu")
    monkeypatch.setattr(gpu_check, "_detections", {"cpu": boxes, "cuda:0": spoil(boxes)}.get)
    assert gpu_check.fault_of("cuda:0") == "it finds other boxes than the CPU"


@pytest.mark.slow
def test_a_gpu_that_raises_costs_one_line(two_gpus, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(gpu_check, "require_triton", lambda: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert [devices.usable_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    (line,) = "\n".join(caplog.messages).splitlines()
    assert line.startswith("heal-label is using the CPU: cuda:0 cannot be used, as our kernels")


def test_the_answers_are_remembered_until_doctor_runs(checked, caplog):
    for _ in range(2):
        devices.usable_devices.cache_clear()  # as in a new process
        assert devices.usable_devices("auto") == ("cuda:1",)
    with pytest.raises(hl.HealLabelError, match="cuda:0 cannot be used, as it is too old"):
        devices.usable_devices("cuda:0")
    assert checked == ["cuda:0", "cuda:1"]
    devices.forget_checks()
    devices.usable_devices("cuda:1")
    assert len(checked) == 3


def test_a_lack_of_triton_is_named_and_not_remembered(two_gpus, monkeypatch, caplog, tmp_path):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert devices.usable_devices("auto") == ("cpu",)
    assert "a C compiler" in caplog.text
    assert not list(tmp_path.rglob("gpu-checks/*"))
