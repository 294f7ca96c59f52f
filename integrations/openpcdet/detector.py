"""Any of OpenPCDet's LiDAR detectors behind the `Detector` protocol."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from heal_label.arrays import Points, finite_only
from heal_label.detection.detector import SecondView
from heal_label.detection.pv_rcnn import checkpoint
from heal_label.detection.sample import Sample
from heal_label.errors import HealLabelError, TrainingError
from heal_label.formats.files import parsing
from heal_label.formats.openpcdet_yaml import read_yaml, region_of
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.progress import Progress
from heal_label.training import trainer
from heal_label.training.augmentation import augment
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.epochs import train
from heal_label.training.gt_sampling import GtDatabase

_RAW_INTENSITY = "NuScenesDataset", "LyftDataset", "Argo2Dataset"  # these leave it at 0 to 255
_MIN_POINTS = 20


def load(yaml: Path, weights: Path | None, device: str, seed: int) -> OpenPcdet:
    """Without weights it is untrained."""
    with _explained(f"build the model of {yaml}"), _seeded(seed):
        if ":" in device:
            torch.cuda.set_device(device)
        detector = OpenPcdet(read_yaml(yaml))
    if weights:
        detector.take_weights(weights)
    return detector


class OpenPcdet:
    def __init__(self, values: dict[str, Any]) -> None:
        vars(np).setdefault("int", int)  # it still uses this, which NumPy has dropped
        from easydict import EasyDict
        from pcdet.datasets import DatasetTemplate
        from pcdet.models import build_network

        self._values, config = values, EasyDict(values)
        self._data = config.DATA_CONFIG
        self._data.DATA_AUGMENTOR = []  # ours takes its place, and needs no files of its own
        self._for_tests, self._for_training = (
            DatasetTemplate(self._data, config.CLASS_NAMES, is_training, root_path=Path())
            for is_training in (False, True)
        )
        self._network = build_network(config.MODEL, len(config.CLASS_NAMES), self._for_tests)
        self._network.cuda().eval()
        self.classes: tuple[str, ...] = tuple(config.CLASS_NAMES)
        self.region = region_of(values)
        x_min, _, _, x_max, _, _ = self._data.POINT_CLOUD_RANGE
        self.second_view = SecondView.HALF_TURN if x_min == -x_max else SecondView.MIRROR

    def take_weights(self, path: Path) -> None:
        if path.suffix == checkpoint.SUFFIX:
            with parsing(path, "a model saved by heal-label"):
                state: Mapping[str, object] = safetensors.torch.load_file(path)
        else:
            state = checkpoint.read_openpcdet(path)
        # It knows spconv's layouts. But it would leave a tensor that does not fit at random.
        with _explained(f"load {path}"):
            wanted, taken = self._network._load_state_dict(state, strict=False)
        if lacking := sorted(wanted.keys() - taken.keys() - {"global_step"}):
            raise HealLabelError(
                f"{path} does not fit the YAML: it has no tensor {lacking[0]} of the right shape. "
                "Name the YAML that it was trained with."
            )

    def with_classes(self, classes: Sequence[str]) -> OpenPcdet:
        if set(classes) != set(self.classes):
            raise HealLabelError(
                f"With OpenPCDet, the classes must be those of its YAML: {', '.join(self.classes)}."
            )
        return self

    def with_weights(self, weights: Mapping[str, Tensor]) -> OpenPcdet:
        other = OpenPcdet(copy.deepcopy(self._values))
        other._network.load_state_dict(weights)
        return other

    def detect(self, points: Points) -> Boxes:
        points = finite_only(np.asarray(points, np.float32))
        if self._is_in_range(points).sum() < _MIN_POINTS:
            return Boxes()
        with _explained("detect"), _seeded(0), torch.no_grad():
            (found,), _ = self._network(self._batch(self._for_tests, [self._item(points)]))
        geometry, labels, scores = (
            found[f"pred_{x}"].cpu().numpy() for x in ("boxes", "labels", "scores")
        )
        geometry = np.column_stack([geometry[:, :6], wrap_angle(geometry[:, 6])])
        is_box = np.isfinite(geometry).all(1) & (geometry[:, 3:6] > 0).all(1)
        rows = [x for x in np.argsort(-scores, kind="stable") if is_box[x]]
        return Boxes(geometry[rows], np.array(self.classes)[labels[rows] - 1], scores[rows])

    def trained(
        self,
        dataset: Dataset,
        train_config: TrainConfig,
        progress: Progress,
        snapshot: Path | None = None,
    ) -> OpenPcdet:
        if train_config.student:
            raise HealLabelError(
                "Only our own PV-RCNN has a student. Set training.student = false."
            )
        if train_config.processes > 1:
            raise HealLabelError(
                "Only our own PV-RCNN trains in several processes. Set training.processes = 1."
            )
        if not any(map(self._labelled_item, dataset.samples)):
            raise TrainingError(
                "OpenPCDet learns only from frames that have a box and were labelled for all of "
                f"{', '.join(self.classes)}. There is none; see --labelled-for of `add`."
            )
        learner = self.with_weights(self._network.state_dict())

        def loss_of(
            bank: GtDatabase | None, batch: Sequence[Sample], random: np.random.Generator
        ) -> Tensor | None:
            sees_all_round = self.second_view is SecondView.HALF_TURN
            batch = augment(
                [x.erased(self.classes) for x in batch], bank, self.classes, sees_all_round, random
            )
            if not (items := [item for x in batch if (item := self._labelled_item(x))]):
                return None
            with _explained("train", TrainingError), _seeded(int(random.integers(2**32))):
                loss: Tensor = learner._network(self._batch(self._for_training, items))[0]["loss"]
            return loss.mean()

        train(learner._network, loss_of, dataset, train_config, progress, snapshot)
        learner._network.eval()
        return learner

    def save(self, path: Path) -> None:
        path.write_bytes(safetensors.torch.save(self.openpcdet_state()))

    def openpcdet_state(self) -> dict[str, Tensor]:
        return {
            name: x.cpu().contiguous().clone() for name, x in self._network.state_dict().items()
        }

    def _item(self, points: Points) -> dict[str, Any]:
        """Features that we do not have, such as a sweep's age, are 0."""
        names = self._data.POINT_FEATURE_ENCODING.src_feature_list
        values = np.zeros((len(points), len(names)), np.float32)
        values[:, :3] = points[:, :3]
        if "intensity" in names:
            brightest = 255 if self._data.get("DATASET") in _RAW_INTENSITY else 1
            values[:, names.index("intensity")] = brightest * points[:, 3]
        return {"points": values}

    def _labelled_item(self, sample: Sample) -> dict[str, Any] | None:
        """Its losses can leave out no class, and it cannot take a frame without a box."""
        boxes = sample.boxes.of_classes(self.classes)
        boxes = boxes[self._is_in_range(boxes.geometry)]
        if not len(boxes) or not set(self.classes) <= set(sample.classes):
            return None
        if self._is_in_range(sample.points).sum() < _MIN_POINTS:
            return None
        has_speed = self._data.get("PRED_VELOCITY") or self._data.get("TRAIN_WITH_SPEED")
        geometry = np.pad(boxes.geometry, [(0, 0), (0, 2 if has_speed else 0)]).astype(np.float32)
        return self._item(sample.points) | {"gt_boxes": geometry, "gt_names": boxes.labels}

    def _is_in_range(self, rows: Any) -> Any:
        low, high = np.reshape(self._data.POINT_CLOUD_RANGE, (2, 3))
        return ((low < rows[:, :3]) & (rows[:, :3] < high)).all(1)

    @staticmethod
    def _batch(dataset: Any, items: Sequence[dict[str, Any]]) -> Any:
        from pcdet.models import load_data_to_gpu

        load_data_to_gpu(batch := dataset.collate_batch(list(map(dataset.prepare_data, items))))
        return batch


trainer.trained.register(OpenPcdet, OpenPcdet.trained)


@contextmanager
def _explained(action: str, kind: type[HealLabelError] = HealLabelError) -> Iterator[None]:
    try:
        yield
    except HealLabelError:
        raise
    except ImportError as error:
        raise HealLabelError(
            f"OpenPCDet cannot be imported: {error}. Install it, with its CUDA extensions, in the "
            "environment of heal-label."
        ) from error
    except Exception as error:  # it checks next to nothing, so a mistake can show in any way
        raise kind(
            f"OpenPCDet could not {action}: {error!r}. It needs a CUDA device, and a YAML of a "
            "detector that takes only points."
        ) from error


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """It shuffles and samples with the global generators."""
    state = np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
