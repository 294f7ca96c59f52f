"""Training a detector. Each back end registers its own way, and our PV-RCNN's is here."""

from functools import singledispatch
from pathlib import Path

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.progress import Progress, silent
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.epochs import has_fast_bfloat16, train
from heal_label.training.pv_rcnn.objective import Objective


@singledispatch
def trained(
    detector: Detector,
    dataset: Dataset,
    train_config: TrainConfig,
    progress: Progress = silent,
    snapshot: Path | None = None,
) -> Detector:
    """A copy that has learnt the dataset. The detector itself is left as it is.

    `snapshot` is a file for its progress, from which the same call goes on after a kill.
    """
    raise NotImplementedError(f"No training is registered for {type(detector).__name__}")


@trained.register
def trained_pv_rcnn(
    detector: PvRcnn,
    dataset: Dataset,
    train_config: TrainConfig,
    progress: Progress = silent,
    snapshot: Path | None = None,
) -> PvRcnn:
    network = detector.network_copy(detector.network.config)
    network.set_mixed_precision(has_fast_bfloat16(network.device))
    objective = Objective(network, train_config.student, train_config.fusion)
    train(network, objective.loss_of, dataset, train_config, progress, snapshot, objective.aids)
    network.set_mixed_precision(False)
    return PvRcnn(network, str(network.device))
