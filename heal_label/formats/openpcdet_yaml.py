"""OpenPCDet's configuration files."""

from pathlib import Path
from typing import Any

import yaml

from heal_label.errors import HealLabelError
from heal_label.formats.files import parsing
from heal_label.formats.text import read_text
from heal_label.geometry.region import Region

_BASE = "_BASE_CONFIG_"


def is_yaml(preset: str) -> bool:
    return preset.lower().endswith((".yaml", ".yml"))


def read_yaml(path: Path) -> dict[str, Any]:
    """With the files that it is based on merged in."""
    with parsing(path, "the YAML of an OpenPCDet model"):
        values = _resolved(yaml.safe_load(read_text(path)), path)
        if lacking := [x for x in ("CLASS_NAMES", "DATA_CONFIG", "MODEL") if not values.get(x)]:
            raise ValueError(f"it has no {lacking[0]}")
        region_of(values)
    return values


def region_of(values: dict[str, Any]) -> Region:
    x_min, y_min, _, x_max, y_max, _ = values["DATA_CONFIG"]["POINT_CLOUD_RANGE"]
    return Region.rectangle(x_min, y_min, x_max, y_max)


def _resolved(values: dict[str, Any], path: Path) -> dict[str, Any]:
    own = {k: _resolved(v, path) if isinstance(v, dict) else v for k, v in values.items()}
    if not (name := own.pop(_BASE, None)):
        return own
    # OpenPCDet looks in the folder that it is run from, which is some way above the file.
    places = (folder / str(name) for folder in (*path.absolute().parents, Path()))
    if not (base := next(filter(Path.is_file, places), None)):
        raise HealLabelError(f"{path} is based on {name}, which is in no folder above it. Copy it.")
    return _merged(_resolved(yaml.safe_load(read_text(base)), base), own)


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    both = [k for k, v in own.items() if isinstance(v, dict) and isinstance(base.get(k), dict)]
    return base | own | {key: _merged(base[key], own[key]) for key in both}
