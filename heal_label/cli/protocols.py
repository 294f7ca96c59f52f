"""The HeAL paper's experiments, each set up from a folder of its data set."""

import itertools
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heal_label.api import Workspace
from heal_label.errors import HealLabelError
from heal_label.formats.text import read_text
from heal_label.progress import Progress
from heal_label.selection.orders import lot_of
from heal_label.templates import TEMPLATES
from heal_label.workspace.settings import FILE_NAME
from heal_label.workspace.store import Store

_SUBSET = {"train": 3712, "val": 3769}


@dataclass(frozen=True)
class Protocol:
    data: str
    settings: dict[str, Any]
    simulate: dict[str, Any]
    """The arguments of `Workspace.simulate`."""

    @staticmethod
    def named(name: str) -> Protocol:
        own = tomllib.loads(read_text(TEMPLATES / "protocols" / f"{name}.toml"))
        base = Protocol.named(own["based_on"]) if "based_on" in own else Protocol("", {}, {})
        settings, simulate = (
            base.settings | own.get("settings", {}),
            base.simulate | own["simulate"],
        )
        return Protocol(own.get("data", base.data), settings, simulate)

    def workspace(self, folder: Path, data: Path, progress: Progress) -> Workspace:
        """A new one, or the one that an earlier call has made and that its user may have edited."""
        if self.data == "kitti" and not (data / "ImageSets" / "val.txt").is_file():
            raise HealLabelError(
                f"{data} has no ImageSets/val.txt. Copy data/kitti/ImageSets from OpenPCDet to it."
            )
        if not (folder / FILE_NAME).exists():
            Workspace.init(folder, self.settings["preset"], self.settings["classes"])
            with (store := Store.open(folder)).new_file(FILE_NAME) as file, store.transaction():
                file.write_text("".join(_toml(self.settings)), "utf-8")
                store.state.protocol_data = self.data
        elif Store.open(folder).state.protocol_data != self.data:
            raise HealLabelError(f"{folder} is another workspace. Name a new folder with -w.")
        workspace = Workspace.open(folder, progress)
        if self.data == "kitti":
            additions = [workspace.add(data, labelled=True)]
        else:
            parts = _nuscenes_subset(data).items()
            additions = [
                workspace.add(*scans, labelled=True, split=split) for split, scans in parts
            ]
        for problem in itertools.chain(*(x.problems for x in additions)):
            raise HealLabelError(problem)
        return workspace


def _toml(settings: dict[str, Any], prefix: str = "") -> list[str]:
    return [
        "".join(_toml(value, f"{key}."))
        if isinstance(value, dict)
        else f"{prefix}{key} = {json.dumps(value)}\n"
        for key, value in settings.items()
    ]


def _nuscenes_subset(folder: Path) -> dict[str, list[Path]]:
    """Whole logs go to either side by turns, and each side's frames are drawn at random."""
    scans = sorted((folder / "samples" / "LIDAR_TOP").glob("*.pcd.bin"))
    logs = [list(x) for _, x in itertools.groupby(scans, lambda x: x.name.partition("__")[0])]
    if len(logs) < len(_SUBSET):
        raise HealLabelError(
            f"{folder} needs samples/LIDAR_TOP with the scans of two logs or more."
        )
    subset = {}
    for turn, (split, count) in enumerate(_SUBSET.items()):
        drawn = sorted(itertools.chain(*logs[turn::2]), key=lambda x: lot_of(x.name, 0))
        subset[split] = sorted(drawn[:count])
    return subset
