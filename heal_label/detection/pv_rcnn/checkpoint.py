"""Weights on disk: our own safetensors files, and OpenPCDet's checkpoints."""

import pickle
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from heal_label.detection import legacy_checkpoint
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network.anchor_head import ANCHOR_YAWS_RAD, UNLIKELY_LOGIT
from heal_label.detection.pv_rcnn.network.model import Network
from heal_label.errors import HealLabelError

SUFFIX = ".safetensors"
_CONFIG_KEY, _STATE_KEY = "heal_label.pv_rcnn", "model_state"

# OpenPCDet's optimiser state holds NumPy scalars, under either of NumPy's module names.
_NUMPY_SCALAR = np.float64().__reduce__()[0]
_HARMLESS_GLOBALS = [
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int64")),
    *((_NUMPY_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]


def save(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> None:
    """Write the weights with their config, so that the file needs no preset."""
    tensors = {
        name: (tensor.to(dtype) if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    metadata = {_CONFIG_KEY: network.config.model_dump_json()}
    path.write_bytes(safetensors.torch.save(tensors, metadata))


def load(path: Path, preset: str) -> Network:
    """Read one of our files, or an OpenPCDet checkpoint that has the preset's shape."""
    if path.suffix == SUFFIX:
        config, state = _read_ours(path)
    else:
        config, state = Config.of_openpcdet(preset), read_openpcdet(path)
    network = Network(config)
    try:
        network.load_state_dict(_fitted(state, network.state_dict()))
    except ValueError as misfit:
        raise HealLabelError(
            f"{path} does not fit the preset {preset!r}: {misfit}. The preset 'kitti' takes "
            "checkpoints of OpenPCDet's kitti_models/pv_rcnn.yaml. For another, name its YAML."
        ) from None
    return network


def openpcdet_state(network: Network) -> dict[str, Tensor]:
    """In the kernel layout of spconv 2."""
    ours, theirs = network.config, Config.preset("kitti")
    if ours.sparse_channels != theirs.sparse_channels:
        raise HealLabelError(
            "OpenPCDet's backbone has fixed widths, which the presets 'kitti-small' and 'auto' "
            "do not have. Export the labels, and train on those in OpenPCDet."
        )
    state = {"global_step": torch.zeros(1, dtype=torch.int64)}
    for name, tensor in network.state_dict().items():
        # Many of our linear layers are its convolutions of size 1, in two dimensions or in one.
        if tensor.ndim == 2 and (name.startswith("dense_head.") or ".mlps." in name):
            tensor = tensor[..., None, None]
        elif tensor.ndim == 2 and name.startswith("roi_head."):
            tensor = tensor[..., None]
        state[name] = tensor.cpu()
    return state


def with_classes(network: Network, classes: Sequence[str]) -> Network:
    """A network for other classes, which keeps all that was learnt about the shared ones."""
    old, adapted = network.config.classes, Network(network.config.with_classes(classes))
    known = torch.tensor([name in old for name in classes])
    sources = torch.tensor([old.index(name) if name in old else 0 for name in classes])
    state = network.state_dict()
    for name in network.dense_head.state_dict():
        tensor = state[f"dense_head.{name}"].unflatten(0, (len(old), len(ANCHOR_YAWS_RAD), -1))
        tensor = tensor[sources]
        if name.startswith("conv_cls"):  # a new class starts out never being predicted
            tensor = tensor[:, :, sources]
            tensor[~known] = tensor[:, :, ~known] = UNLIKELY_LOGIT if name.endswith("bias") else 0
        state[f"dense_head.{name}"] = tensor.flatten(0, 2)
    adapted.load_state_dict(state)
    return adapted


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise HealLabelError(f"There is no checkpoint at {path}. Check the path.")


def _read_ours(path: Path) -> tuple[Config, Mapping[str, object]]:
    _require_file(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            config = Config.model_validate_json((file.metadata() or {})[_CONFIG_KEY])
        return config, safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise HealLabelError(
            f"{path} is damaged, or is not a model saved by heal-label. Copy it again."
        ) from error


def read_openpcdet(path: Path) -> Mapping[str, object]:
    _require_file(path)
    is_zip = zipfile.is_zipfile(path)
    refusal = pickle.UnpicklingError if is_zip else legacy_checkpoint.ForeignObjectError
    try:
        if not is_zip:
            with path.open("rb") as file:
                return legacy_checkpoint.read_state(file, _STATE_KEY)
        with torch.serialization.safe_globals(_HARMLESS_GLOBALS):  # type: ignore[arg-type]
            content = torch.load(path, map_location="cpu", weights_only=True)
    except refusal as error:
        raise HealLabelError(
            f"{path} is not a checkpoint of plain tensors, and loading anything else could run "
            "code. If you trust it, load it yourself and save only its 'model_state'."
        ) from error
    except Exception as error:  # a damaged pickle can fail in nearly any way
        raise HealLabelError(
            f"{path} is damaged, or is not a PyTorch checkpoint. Copy it again."
        ) from error
    state = content.get(_STATE_KEY, content) if isinstance(content, dict) else None
    return state if isinstance(state, dict) else {}


def _fitted(state: Mapping[str, object], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The state in our layout. Raises ValueError with the first difference."""
    fitted = {}
    for name, expected in wanted.items():
        tensor = state.get(name)
        if not isinstance(tensor, Tensor):
            raise ValueError(f"it has no tensor {name}")
        stored_shape = tuple(tensor.shape)
        if tensor.ndim == 5 and tensor.shape != expected.shape:  # spconv 1.x: (z, y, x, in, out)
            tensor = tensor.permute(4, 0, 1, 2, 3)
        elif expected.ndim == 2 < tensor.ndim:  # our linear layers are its 1×1 convolutions
            tensor = tensor.flatten(1)
        if tensor.shape != expected.shape:
            raise ValueError(f"{name} is {stored_shape} where {tuple(expected.shape)} is needed")
        if not tensor.isfinite().all():
            raise ValueError(f"{name} holds values that are not finite")
        fitted[name] = tensor
    if extra := sorted(state.keys() - wanted.keys() - {"global_step"}):
        raise ValueError(f"it has a tensor {extra[0]} that the preset has no place for")
    return fitted
