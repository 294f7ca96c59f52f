"""Whether HeAL ranks the real frames alike with the BEV network in 16 bits, as a GPU could run it.

The CPU stands in: it rounds what a GPU would store, and sums in float32 as that would.
"""

import copy

import numpy as np
import torch
from scipy.stats import spearmanr

import heal_label as hl
from benchmarks.speed import SCANS, report
from heal_label.detection.detector import detect_both_views
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.loop.detectors import starter_weights
from heal_label.loop.scoring.frame_scoring import confident
from heal_label.workspace.settings import Settings

BATCH = 20


def rounding_to(dtype, detector):
    def rounded(values):
        return values.to(dtype).float()

    coarse = PvRcnn(copy.deepcopy(detector.network), "cpu")
    frozen = coarse._inference.network
    frozen._incremental_bev = None
    frozen.backbone_2d.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
    for layer in frozen.backbone_2d.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            layer.weight.data = rounded(layer.weight.data)
        if hasattr(layer, "weight"):
            layer.register_forward_hook(lambda _, inputs, out: rounded(out))
    return coarse


def heal_scores(detector):
    settings = Settings(preset="kitti-small", classes=detector.classes)
    views = (confident(detect_both_views(detector, hl.read_points(x)), settings) for x in SCANS)
    return np.array([hl.heal_score(*x, detector.classes).value for x in views])


if __name__ == "__main__":
    starter = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    exact, coarse = heal_scores(starter), heal_scores(rounding_to(torch.float16, starter))
    kept = np.intersect1d(*(np.argsort(-x)[:BATCH] for x in (exact, coarse)))
    report(f"float16: rank correlation, {len(SCANS)} frames", f"{spearmanr(exact, coarse)[0]:.4f}")
    report(f"float16: of the top {BATCH}, still there", len(kept))
    report("float16: scores that change by over 1%", (abs(coarse - exact) > exact / 100).sum())
