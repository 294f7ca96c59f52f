"""OpenPCDet's YAML files. The back end itself needs pcdet, and is tried by hand: see the docs."""

import numpy as np
import pytest
import yaml

import heal_label as hl
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.sample import Sample
from heal_label.geometry.region import Region


def pooling(channels, *radii_m):
    mlps = [[channels] * 2 for _ in radii_m]
    return {"MLPS": mlps, "POOL_RADIUS": list(radii_m), "NSAMPLE": [8] * len(radii_m)}


def nms(before, after, threshold):
    return {"NMS_PRE_MAXSIZE": before, "NMS_POST_MAXSIZE": after, "NMS_THRESH": threshold}


@pytest.fixture
def write(tmp_path):
    """A small PV-RCNN for one class, in two files. Changes are given by dotted names."""

    def write(**changes):
        data = {
            "POINT_CLOUD_RANGE": [0, -8, -3, 16, 8, 1],
            "POINT_FEATURE_ENCODING": {"used_feature_list": ["x", "y", "z", "intensity"]},
            "DATA_PROCESSOR": [
                {"NAME": "transform_points_to_voxels", "VOXEL_SIZE": [0.1] * 3}
                | {"MAX_POINTS_PER_VOXEL": 3}
            ],
        }
        anchor = {"class_name": "Car", "anchor_sizes": [[4, 2, 1.5]], "anchor_bottom_heights": [-2]}
        stages = {f"x_conv{x}": pooling(16, 0.5 * x) for x in (1, 2, 3, 4)}
        model = {
            "NAME": "PVRCNN",
            "BACKBONE_2D": {"LAYER_NUMS": [1, 2], "NUM_FILTERS": [16, 32]}
            | {"NUM_UPSAMPLE_FILTERS": [48, 48]},
            "DENSE_HEAD": {
                "ANCHOR_GENERATOR_CONFIG": [
                    anchor | {"matched_threshold": 0.6, "unmatched_threshold": 0.4}
                ]
            },
            "PFE": {"NUM_KEYPOINTS": 256, "NUM_OUTPUT_FEATURES": 32}
            | {"SA_LAYER": stages | {"raw_points": pooling(16, 0.3)}},
            "ROI_HEAD": {"SHARED_FC": [64, 64], "DP_RATIO": 0.2}
            | {"NMS_CONFIG": {"TRAIN": nms(900, 50, 0.8), "TEST": nms(300, 20, 0.7)}}
            | {"ROI_GRID_POOL": pooling(32, 0.8, 1.6) | {"GRID_SIZE": 3}}
            | {"TARGET_CONFIG": {"ROI_PER_IMAGE": 16}},
            "POST_PROCESSING": {"SCORE_THRESH": 0.2, "NMS_CONFIG": {"NMS_THRESH": 0.05}},
        }
        own = {"_BASE_CONFIG_": "cfgs/data.yaml", "POINT_CLOUD_RANGE": [-16, -8, -3, 16, 8, 1]}
        values = {"CLASS_NAMES": ["Car"], "DATA_CONFIG": own, "MODEL": model}
        switched_on = {
            "MODEL.DENSE_HEAD.USE_DIRECTION_CLASSIFIER": True,
            "MODEL.POINT_HEAD.USE_POINT_FEATURES_BEFORE_FUSION": True,
            "MODEL.ROI_HEAD.TARGET_CONFIG.SAMPLE_ROI_BY_EACH_CLASS": True,
        }
        for dotted, value in (switched_on | changes).items():
            *sections, key = dotted.split(".")
            place = values
            for section in sections:
                place = place.setdefault(section, {})
            place[key] = value
        (tmp_path / "cfgs/models").mkdir(parents=True, exist_ok=True)
        (tmp_path / "cfgs/data.yaml").write_text(yaml.safe_dump(data))
        (path := tmp_path / "cfgs/models/small.yaml").write_text(yaml.safe_dump(values))
        return path

    return write


def test_our_network_takes_its_settings(write):
    config = Config.preset(str(write()))
    assert (config.range_min_m, config.points_per_voxel) == ((-16, -8, -3), 3)
    assert (config.bev_depths, config.bev_channels, config.head_channels) == ((1, 2), (16, 32), 64)
    assert [x.radii_m for x in config.voxel_pooling] == [(0.5,), (1,), (1.5,), (2,)]
    assert (config.proposals.kept, config.training_proposals.candidates) == (20, 900)
    assert (config.min_score, config.max_iou, config.anchors[0].size_m) == (0.2, 0.05, (4, 2, 1.5))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"MODEL.NAME": "SECONDNet"}, "MODEL.NAME = SECONDNet"),
        ({"MODEL.PFE.NEW": 1, "MODEL.PFE.SAMPLE_METHOD": "SPC"}, "SPC .*; MODEL.PFE.NEW"),
        ({"MODEL.POINT_HEAD.CLS_FC": [32]}, "MODEL.POINT_HEAD.CLS_FC"),
        ({"MODEL.BACKBONE_2D.NUM_FILTERS": [20, 32]}, "bev_channels.0: .* multiple of 16"),
        ({"DATA_CONFIG.POINT_CLOUD_RANGE": [0, -8, -3, 15, 8, 1]}, "multiple of 1.6 m"),
        ({"DATA_CONFIG._BASE_CONFIG_": "gone.yaml"}, "based on gone.yaml"),
        ({"MODEL.POINT_HEAD": {}}, "BEFORE_FUSION = False"),
        ({"MODEL.ROI_HEAD.DP_RATIO": 0}, "DP_RATIO"),
        ({"MODEL.POST_PROCESSING.NMS_CONFIG.NMS_POST_MAXSIZE": 5}, "NMS_POST_MAXSIZE"),
        ({"DATA_CONFIG.POINT_CLOUD_RANGE": [0, -8, -1, 16, 8, 1]}, "at least 24 voxels"),
        ({"MODEL.PFE": {}}, "PFE.NUM_KEYPOINTS"),
    ],
)
def test_what_it_cannot_follow_is_named(write, tmp_path, changes, named):
    with pytest.raises(hl.HealLabelError, match=named):
        hl.Workspace.init(tmp_path / "workspace", str(write(**changes)))
    assert not (tmp_path / "workspace").exists()


def test_from_a_yaml_to_a_checkpoint_and_back(cli, write, scenes, tmp_path):
    cli("init", "--preset", path := write())
    path.rename(moved := path.with_name("moved.yaml"))
    cli("add", scenes, "--labelled")
    cli("train", "--epochs", 1)
    cli("export-model", tmp_path / "out.pth")
    ours = hl.load_detector(tmp_path / "workspace/models/round-1.safetensors", device="cpu")
    back = hl.load_detector(tmp_path / "out.pth", preset=str(moved), device="cpu")
    assert all(x.equal(back.network.state_dict()[k]) for k, x in ours.network.state_dict().items())


def test_without_pcdet_the_back_end_says_so(cli, write):
    options = "--backend", "openpcdet"
    assert "needs its YAML" in cli("init", *options, status=1).stderr
    assert "cannot be imported" in cli("init", "--preset", write(), *options, status=1).stderr


def test_what_its_losses_cannot_ignore_is_erased():
    boxes = hl.Boxes([[10, 0, 0, 4, 2, 2, 0], [20, 5, 0, 4, 2, 2, 0]], ["Van", "Car"])
    points = np.float32([[10, 0, 0, 0], [20, 5, 0, 0], [30, 5, 0, 0], [30, 0, 0, 0]])
    region, dont_care = Region.rectangle(0, -9, 40, 9), Region.rectangle(0, 4, 40, 6)
    erased = Sample(points, boxes, region, ("Car",), (dont_care,)).erased(["Car"])
    assert erased.points.tolist() == points[[1, 3]].tolist()
