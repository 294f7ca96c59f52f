"""Our settings from those of an OpenPCDet PV-RCNN."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats.files import parsing
from heal_label.formats.openpcdet_yaml import read_yaml

_STAGES = "x_conv1", "x_conv2", "x_conv3", "x_conv4"
_PLAIN_NMS = {"NMS_TYPE": "nms_gpu", "MULTI_CLASSES_NMS": False}

# What our network has built in. A key that is not here, and is not read below, is unsupported too.
_BUILT_IN: dict[str, dict[str, object]] = {
    "": {"NAME": "PVRCNN"},
    "VFE": {"NAME": "MeanVFE"},
    "BACKBONE_3D": {"NAME": "VoxelBackBone8x"},
    "MAP_TO_BEV": {"NAME": "HeightCompression"},
    "BACKBONE_2D": {"NAME": "BaseBEVBackbone", "LAYER_STRIDES": [1, 2], "UPSAMPLE_STRIDES": [1, 2]},
    "DENSE_HEAD": {"NAME": "AnchorHeadSingle", "CLASS_AGNOSTIC": False}
    | {"USE_DIRECTION_CLASSIFIER": True, "NUM_DIR_BINS": 2}
    | {"DIR_OFFSET": 0.78539, "DIR_LIMIT_OFFSET": 0},
    "DENSE_HEAD.TARGET_ASSIGNER_CONFIG": {"NAME": "AxisAlignedTargetAssigner", "POS_FRACTION": -1}
    | {"NORM_BY_NUM_EXAMPLES": False, "MATCH_HEIGHT": False, "BOX_CODER": "ResidualCoder"},
    "DENSE_HEAD.LOSS_CONFIG.LOSS_WEIGHTS": {"cls_weight": 1, "loc_weight": 2, "dir_weight": 0.2}
    | {"code_weights": [1] * 7},
    "PFE": {"NAME": "VoxelSetAbstraction", "POINT_SOURCE": "raw_points", "SAMPLE_METHOD": "FPS"}
    | {"FEATURES_SOURCE": ["bev", *_STAGES, "raw_points"]},
    **{f"PFE.SA_LAYER.{x}": {"DOWNSAMPLE_FACTOR": 2**i} for i, x in enumerate(_STAGES)},
    "POINT_HEAD": {"NAME": "PointHeadSimple", "CLASS_AGNOSTIC": True}
    | {"USE_POINT_FEATURES_BEFORE_FUSION": True, "TARGET_CONFIG.GT_EXTRA_WIDTH": [0.2] * 3}
    | {"LOSS_CONFIG.LOSS_WEIGHTS.point_cls_weight": 1},
    "ROI_HEAD": {"NAME": "PVRCNNHead", "CLASS_AGNOSTIC": True}
    | {"ROI_GRID_POOL.POOL_METHOD": "max_pool"},
    "ROI_HEAD.NMS_CONFIG.TRAIN": {**_PLAIN_NMS},
    "ROI_HEAD.NMS_CONFIG.TEST": {**_PLAIN_NMS},
    "ROI_HEAD.TARGET_CONFIG": {"BOX_CODER": "ResidualCoder", "CLS_SCORE_TYPE": "roi_iou"}
    | {"SAMPLE_ROI_BY_EACH_CLASS": True, "FG_RATIO": 0.5, "HARD_BG_RATIO": 0.8}
    | {"CLS_FG_THRESH": 0.75, "CLS_BG_THRESH": 0.25, "CLS_BG_THRESH_LO": 0.1}
    | {"REG_FG_THRESH": 0.55},
    "ROI_HEAD.LOSS_CONFIG": {"CLS_LOSS": "BinaryCrossEntropy", "REG_LOSS": "smooth-l1"}
    | {"CORNER_LOSS_REGULARIZATION": True, "LOSS_WEIGHTS.code_weights": [1] * 7}
    | {f"LOSS_WEIGHTS.rcnn_{x}_weight": 1 for x in ("cls", "reg", "corner")},
    "POST_PROCESSING": {"OUTPUT_RAW_SCORE": False},
    "POST_PROCESSING.NMS_CONFIG": {**_PLAIN_NMS},
}
_WITHOUT_EFFECT = (
    "MAP_TO_BEV.NUM_BEV_FEATURES",
    "DENSE_HEAD.TARGET_ASSIGNER_CONFIG.SAMPLE_SIZE",
    "POINT_HEAD.LOSS_CONFIG.LOSS_REG",
    *(f"POST_PROCESSING.{x}" for x in ("RECALL_THRESH_LIST", "EVAL_METRIC")),
)
_OFF_UNLESS_GIVEN = (
    "DENSE_HEAD.USE_DIRECTION_CLASSIFIER",
    "POINT_HEAD.USE_POINT_FEATURES_BEFORE_FUSION",
    "ROI_HEAD.TARGET_CONFIG.SAMPLE_ROI_BY_EACH_CLASS",
)
YAML_NAMES = {
    "range_min_m": "POINT_CLOUD_RANGE[:3]",
    "range_max_m": "POINT_CLOUD_RANGE[3:]",
    "voxel_m": "VOXEL_SIZE",
    "anchors_at_cell_centres": "align_center",
    "anchors": "CLASS_NAMES and ANCHOR_GENERATOR_CONFIG",
}
"""For the settings in which a preset or a training departs from a YAML."""
_HARMLESS_STEPS = "mask_points_and_boxes_outside_range", "shuffle_points"
_FEATURES = ["x", "y", "z", "intensity"]


class _Options:
    """The options of a model by their dotted names. Those that nobody takes are left over."""

    def __init__(self, model: dict[str, Any]) -> None:
        self.left, self.unsupported = dict(_flattened(model)), list[str]()

    def take(self, key: str) -> Any:
        return self.left.pop(key)

    def require(self, key: str, value: object, supported: object) -> None:
        if value != supported:
            self.unsupported.append(f"{key} = {value} (only {supported})")

    def expect(self, key: str, supported: object) -> None:
        value = self.left.pop(key, False if key in _OFF_UNLESS_GIVEN else supported)
        self.require(f"MODEL.{key}", value, supported)

    def pooling(self, key: str) -> dict[str, Any]:
        radii_m, channels = self.take(f"{key}.POOL_RADIUS"), self.left[f"{key}.MLPS"][0][0]
        self.expect(f"{key}.MLPS", [[channels] * 2] * len(radii_m))
        neighbours = self.take(f"{key}.NSAMPLE")
        self.require(f"the length of MODEL.{key}.NSAMPLE", len(neighbours), len(radii_m))
        return {"channels": channels, "radii_m": radii_m, "neighbours": neighbours}

    def proposals(self, mode: str) -> dict[str, Any]:
        names = {"candidates": "PRE_MAXSIZE", "kept": "POST_MAXSIZE", "max_iou": "THRESH"}
        return {ours: self.take(f"ROI_HEAD.NMS_CONFIG.{mode}.NMS_{x}") for ours, x in names.items()}


def read_settings(path: Path) -> dict[str, Any]:
    """The fields of a `Config`. It names every option that ours cannot follow."""
    values = read_yaml(path)
    with parsing(path, "a PV-RCNN, as an option is missing or of another type"):
        options, settings = _Options(values["MODEL"]), {}
        for section, built_in in _BUILT_IN.items():
            for key, value in built_in.items():
                options.expect(f"{section}.{key}".lstrip("."), value)
        if not any("NAME =" in x for x in options.unsupported):  # else its other options differ too
            settings = _grid(values["DATA_CONFIG"], options) | _network(options)
            settings |= _anchors(values["CLASS_NAMES"], options)
            options.unsupported += [f"MODEL.{x}" for x in options.left if x not in _WITHOUT_EFFECT]
    if options.unsupported:
        raise HealLabelError(
            f"Our PV-RCNN does not support these options of {path}: "
            f"{'; '.join(options.unsupported)}. With pcdet installed, use --backend openpcdet."
        )
    return settings


def _grid(data: dict[str, Any], options: _Options) -> dict[str, Any]:
    used = data["POINT_FEATURE_ENCODING"]["used_feature_list"]
    options.require("DATA_CONFIG.POINT_FEATURE_ENCODING.used_feature_list", used, _FEATURES)
    steps = {x["NAME"]: x for x in data["DATA_PROCESSOR"] if x["NAME"] not in _HARMLESS_STEPS}
    voxels, limits_m = steps.pop("transform_points_to_voxels"), data["POINT_CLOUD_RANGE"]
    options.unsupported += [f"DATA_CONFIG.DATA_PROCESSOR {name}" for name in steps]
    return {
        "range_min_m": limits_m[:3],
        "range_max_m": limits_m[3:],
        "voxel_m": voxels["VOXEL_SIZE"],
        "points_per_voxel": voxels["MAX_POINTS_PER_VOXEL"],
    }


def _network(options: _Options) -> dict[str, Any]:
    take, head_channels = options.take, options.left["ROI_HEAD.SHARED_FC"][0]
    for key in ("POINT_HEAD.CLS_FC", *(f"ROI_HEAD.{x}_FC" for x in ("SHARED", "CLS", "REG"))):
        options.expect(key, [head_channels] * 2)
    proposals = options.proposals("TEST")
    for key in (f"POST_PROCESSING.NMS_CONFIG.NMS_{x}_MAXSIZE" for x in ("PRE", "POST")):
        if options.left.pop(key, math.inf) < proposals["kept"]:
            options.unsupported.append(f"MODEL.{key} below the number of proposals")
    if (dropout := take("ROI_HEAD.DP_RATIO")) <= 0:  # OpenPCDet then names the later layers anew
        options.unsupported.append("MODEL.ROI_HEAD.DP_RATIO of 0")
    return {
        "sparse_channels": [16, 32, 64, 64],
        "sparse_out_channels": 128,
        "bev_depths": take("BACKBONE_2D.LAYER_NUMS"),
        "bev_channels": take("BACKBONE_2D.NUM_FILTERS"),
        "bev_out_channels": take("BACKBONE_2D.NUM_UPSAMPLE_FILTERS"),
        "keypoint_count": (keypoints := take("PFE.NUM_KEYPOINTS")),
        "min_training_keypoints": keypoints,
        "keypoint_channels": take("PFE.NUM_OUTPUT_FEATURES"),
        "point_pooling": options.pooling("PFE.SA_LAYER.raw_points"),
        "voxel_pooling": [options.pooling(f"PFE.SA_LAYER.{x}") for x in _STAGES],
        "proposals": proposals,
        "training_proposals": options.proposals("TRAIN"),
        "training_rois": take("ROI_HEAD.TARGET_CONFIG.ROI_PER_IMAGE"),
        "roi_grid": take("ROI_HEAD.ROI_GRID_POOL.GRID_SIZE"),
        "roi_pooling": options.pooling("ROI_HEAD.ROI_GRID_POOL"),
        "head_channels": head_channels,
        "dropout": dropout,
        "proposal_score_weight": 0,
        "min_score": take("POST_PROCESSING.SCORE_THRESH"),
        "max_iou": take("POST_PROCESSING.NMS_CONFIG.NMS_THRESH"),
    }


def _anchors(classes: list[str], options: _Options) -> dict[str, Any]:
    listed = options.take(key := "DENSE_HEAD.ANCHOR_GENERATOR_CONFIG")
    options.require(f"the classes of MODEL.{key}", [x["class_name"] for x in listed], classes)
    is_centred = listed[0].get("align_center", False)
    for anchor in listed:
        built_in = {
            "anchor_rotations": [0, 1.57],
            "feature_map_stride": 8,
            "align_center": is_centred,
        }
        built_in |= {x: anchor[x][:1] for x in ("anchor_sizes", "anchor_bottom_heights")}
        for name, value in built_in.items():
            options.require(f"{name} of {anchor['class_name']}", anchor.get(name, value), value)
    anchors = [
        {
            "label": x["class_name"],
            "size_m": x["anchor_sizes"][0],
            "bottom_m": x["anchor_bottom_heights"][0],
            "matched_iou": x["matched_threshold"],
            "unmatched_iou": x["unmatched_threshold"],
        }
        for x in listed
    ]
    return {"anchors": anchors, "anchors_at_cell_centres": is_centred}


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
