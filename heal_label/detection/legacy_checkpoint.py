"""PyTorch's format from before zip files, in which OpenPCDet still saves its checkpoints.

PyTorch reads it only by unpickling anything at all. This reader builds nothing but tensors.
The file is five pickles, then each storage as its length and its bytes.
"""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_PASSED_OVER = "numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar"
"""The optimiser's state has NumPy scalars."""


class ForeignObjectError(pickle.UnpicklingError):
    """The file has an object that is not a tensor or a plain value."""


@dataclass(frozen=True)
class _View:
    """A tensor whose storage comes later in the file."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_state(file: BinaryIO, entry: str) -> dict[str, Tensor]:
    """The tensors in that entry of the saved dictionary, or else those in the dictionary itself."""
    dtypes: dict[str, str] = {}
    if _Unpickler(file, dtypes).load() != _MAGIC_NUMBER:
        raise ValueError("PyTorch has not written this")
    _version, _machine, content, order = (_Unpickler(file, dtypes).load() for _ in range(4))
    storages = {}
    for key in order:
        count, dtype = int.from_bytes(file.read(8), "little"), np.dtype(dtypes[key])
        values = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
        storages[key] = torch.tensor(values)
    return {
        name: storages[x.storage].as_strided(x.shape, x.strides, x.offset)
        for name, x in content.get(entry, content).items()
        if isinstance(x, _View)
    }


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, dtypes: dict[str, str]) -> None:
        super().__init__(file)
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        """The functions are new each time, since a pickle can set attributes on what it gets."""
        match f"{module}.{name}":
            case "collections.OrderedDict":
                return lambda *items: OrderedDict(*items)
            case "torch._utils._rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])
            case "torch._utils._rebuild_parameter":
                return lambda tensor, *_: tensor
            case known if known in (*_PASSED_OVER, "_codecs.encode"):
                return lambda *_: _Nothing()
            case _ if module == "torch" and name in _DTYPES:
                return _DTYPES[name]
        raise ForeignObjectError(f"{module}.{name}")

    def persistent_load(self, saved_id: Any) -> Any:
        _, dtype, key, *_ = saved_id
        self._dtypes[key] = dtype
        return key


class _Nothing:
    def __setstate__(self, state: object) -> None:
        pass
