import os
import runpy
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and golden vectors."""
    folder = Path(os.environ.get("HEAL_LABEL_REFERENCE", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        reason = f"no reference material at {folder}; set HEAL_LABEL_REFERENCE"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture(scope="session")
def kitti(reference):
    return reference / "data" / "kitti"


@pytest.fixture(scope="session")
def openpcdet_state(reference):
    weights = runpy.run_path(str(reference / "pv_rcnn" / "weights.py"))["state_dict"]()
    return {name: torch.from_numpy(array) for name, array in weights.items()}


@pytest.fixture(scope="session")
def openpcdet_checkpoint(openpcdet_state, tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "pv_rcnn.pth"
    torch.save({"model_state": openpcdet_state, "epoch": 80}, path)
    return path
