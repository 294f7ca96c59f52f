"""`simulate` and `report`."""

import base64
import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest

import heal_label as hl
from heal_label.cli import protocols
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.report import facts
from heal_label.simulation.plan import Point, read_curves, write_points
from heal_label.simulation.run import Run
from heal_label.simulation.summary import stages
from heal_label.synthetic.recording import Recording
from heal_label.workspace.records import labels, models
from heal_label.workspace.store import Store
from tests.support.samples import cloud, save

pytestmark = pytest.mark.slow

QUICK = {"n": 2, "steps": 1}


@pytest.fixture
def labelled(workspace, scenes, tmp_path):
    (held_out := Recording(tmp_path / "held out", series=8, length=2)).write()
    workspace.add(scenes, labelled=True)
    workspace.add(held_out.folder, labelled=True, split="val")
    return workspace


def labels_of_runs(workspace):
    """The frames that each run has had labelled, in order."""
    found = {}
    for path in workspace.root.glob("simulations/*/*/heal-label.db"):
        store = Store(path.parent, Store.open(workspace.root).settings)
        found[path.parent.name] = [
            labels.get(store, x).frame for x in labels.current_ids(store, "train")
        ]
    return found


def test_a_simulation_gives_its_curves_and_leaves_the_workspace_alone(labelled, cli):
    settings = labelled.root / "heal-label.toml"
    settings.write_text(settings.read_text().replace("# seed = 0", "seed = 1"))
    before, words = labelled.status(), ["--rounds", 2, "-n", 2, "--seeds", 2, "--steps", 1]
    curves = json.loads(
        cli("simulate", "--strategies", "random,kecor:2:heal", *words, "--json").stdout
    )
    assert list(curves) == ["random", "kecor:2:heal"]
    for points in curves.values():
        steps = [(x["seed"], x["round"], x["frames"]) for x in points]
        assert steps == [(1, 1, 2), (1, 2, 4), (2, 1, 2), (2, 2, 4)]
        assert all(0 < x["map"] <= 100 for x in points)
    runs = labels_of_runs(labelled)
    assert runs["start"] == []
    assert runs["random-1"] != runs["random-2"]
    assert curves["random"][1]["boxes"] == sum(len(labelled.labels(x)) for x in runs["random-1"])
    assert labelled.status() == before
    assert "±" in cli("simulate", "--strategies", "random", *words).stdout

    page = labelled.report().read_text()
    assert "kecor:2:heal" in page
    assert "2 seeds" in page


def test_a_stopped_simulation_ends_like_one_that_was_not(labelled, tmp_path):
    whole = hl.Workspace.open(shutil.copytree(labelled.root, tmp_path / "copy")).simulate(
        ["heal+"], 2, **QUICK
    )
    stops = ["Evaluating", "Scoring", "Training", "Evaluating"]

    def stopping(items, description):
        for index, item in enumerate(items):
            if stops and description.endswith(f": {stops[0]}") and index == len(items) - 1:
                raise KeyboardInterrupt(stops.pop(0))
            yield item

    while stops:
        with pytest.raises(KeyboardInterrupt):
            hl.Workspace.open(labelled.root, stopping).simulate(["heal+"], 2, **QUICK)
    assert labelled.simulate(["heal+"], 2, **QUICK) == whole


def test_no_strategy_sees_the_pools_labels(labelled, tmp_path):
    """With other labels, each picks the same first batch."""
    names, other = ["crb", "kecor", "heal+"], shutil.copytree(labelled.root, tmp_path / "other")
    store = Store.open(other)
    ids = labels.current_ids(store, "train")
    with store.transaction():
        for own, next_one in zip(ids, ids[1:] + ids[:1], strict=True):
            labels.append(
                store, replace(labels.get(store, own), boxes=labels.get(store, next_one).boxes)
            )
    for workspace in (labelled, other := hl.Workspace.open(other)):
        workspace.simulate(names, 1, **QUICK)
    assert labels_of_runs(labelled) == labels_of_runs(other)


def test_runs_side_by_side_share_their_random_start(labelled):
    curves = labelled.simulate(
        ["heal/points/pooled", "entropy"], 1, random_start=True, pool=4, jobs=2, **QUICK
    )
    runs = labels_of_runs(labelled)
    assert runs["heal%2Fpoints%2Fpooled-0"] == runs["entropy-0"]
    assert [x.frames for x in curves["entropy"]] == [2]


def test_a_failed_training_is_told_and_an_empty_pool_ends_the_run(labelled, cli):
    with (labelled.root / "heal-label.toml").open("a") as settings:
        settings.write("learning_rate = 1e12\n")
    result = cli("simulate", "--strategies", "random", "-n", 6, "--steps", 3, "--json")
    (point,) = json.loads(result.stdout)["random"]
    assert "diverged" in point["problem"]
    assert "diverged" in result.stderr
    assert "diverged" in labelled.report().read_text()


def test_a_simulation_starts_anew_only_for_what_changes_its_results(labelled, scenes):
    def folders():
        hl.Workspace.open(labelled.root).simulate("random", 1, **QUICK)
        return len(list(labelled.root.glob("simulations/*")))

    settings = labelled.root / "heal-label.toml"
    assert folders() == 1
    settings.write_text(settings.read_text().replace("[selection]", '[selection]\nstrategy="crb"'))
    assert folders() == 1
    labelled.add(scenes, intensity_range=(0, 2))
    assert folders() == 2


def test_curves_end_where_a_seed_does(tmp_path):
    for seed, rounds in enumerate((3, 2)):
        points = [Point(seed, x, x, x, 50 + seed) for x in range(rounds)]
        write_points(tmp_path / f"heal-{seed}", "heal", points)
    assert [str(x) for x in stages(read_curves(tmp_path)["heal"])] == ["50.5 ± 0.7"] * 2


def test_what_a_simulation_lacks_is_named(workspace, scenes, cli):
    workspace.add(scenes, labelled=True)
    assert "--split val" in cli("simulate", "--strategies", "heal", status=1).output
    assert "--strategies" in cli("simulate", status=2).output


def test_the_papers_protocol_runs_on_a_kitti_folder(cli, kitti, tmp_path, monkeypatch):
    paper, table = (protocols.Protocol.named(x) for x in ("paper", "table-1"))
    assert {"rounds": 8, "n": 100, "epochs": 30, "seeds": 3}.items() <= paper.simulate.items()
    data = tmp_path / "kitti"
    for name in ("000003", "000007", "000008"):
        for path in kitti.glob(f"training/*/{name}.*"):
            (data / path.parent.relative_to(kitti)).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, data / path.relative_to(kitti))
    assert "ImageSets" in cli("simulate", "--protocol", "paper", data, status=1).output
    shutil.copytree(kitti / "ImageSets", data / "ImageSets")
    small = replace(
        paper, settings=paper.settings | {"preset": "kitti-small"}
    )  # `kitti` takes minutes
    monkeypatch.setattr(protocols.Protocol, "named", lambda _: small)
    words = ["--strategies", "heal", "--rounds", "1", "--seeds", "1", "--steps", "1", "--json"]
    (point,) = json.loads(cli("simulate", "--protocol", "paper", data, *words).stdout)["heal"]
    assert point["frames"] == 2
    assert point["kitti"]["Car"][1] > 0

    with pytest.raises(hl.HealLabelError, match="another workspace"):
        replace(small, data="nuscenes").workspace(tmp_path / "workspace", data, None)
    store = Store.open(tmp_path / "workspace")
    assert (store.settings.training.batch_size, store.settings.selection.distinct) == (1, False)
    rows = [
        Run(None, store.root, None, x, 0, 1).settings(store).scoring
        for x in table.simulate["strategies"]
    ]
    assert len({(x.correction, x.classwise) for x in rows}) == 6


def test_the_nuscenes_subset_keeps_logs_apart(tmp_path, monkeypatch):
    for log in range(4):
        for scan in range(5):
            save(
                tmp_path / "samples" / "LIDAR_TOP" / f"n0{log}__LIDAR_TOP__{scan}.pcd.bin", cloud()
            )
    monkeypatch.setattr(protocols, "_SUBSET", {"train": 7, "val": 8})
    train, val = ([x.name[:3] for x in y] for y in protocols._nuscenes_subset(tmp_path).values())
    assert (len(train), len(val), set(train) & set(val)) == (7, 8, set())


@pytest.mark.parametrize(
    ("maps", "spread", "words"),
    [
        ([40, 50, 55, 58], None, "+8.0 points of mean AP. Labelling still pays"),
        ([40, 50, 50.2, 50.4], None, "may not pay"),
        ([50, 51, 52], 3, "within the spread"),
    ],
)
def test_the_verdict_on_the_last_rounds(maps, spread, words):
    assert words in facts.verdict([10 * x for x in range(len(maps))], maps, spread)


@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "inferred"])
@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("train:49 back:0 train:47.3", "round added 2 frames, and -2.7"),
        ("train:52 train:55 train:51 back:2", "2 rounds added 2 frames, and +5.0"),
        ("train:52 train:51 back:1 train:56", "2 rounds added 3 frames, and +6.0"),
        ("train:52 train:55 restart:56", "2 rounds added 2 frames, and +4.0"),
        ("train:52 train:51 back:1 restart:56", "2 rounds added 3 frames, and +6.0"),
        ("train:52 rejected:20 train:53", "2 rounds added 3 frames, and +3.0"),
        ("train:52 rejected:20 back:2", "2 rounds added 2 frames, and -30.0"),
        ("train:52 back:0", "It takes two judged rounds"),
    ],
)
def test_the_verdict_follows_the_current_model(workspace, steps, words, is_recorded):
    store = Store.open(workspace.root)
    first = models.first(store)
    detector = hl.load_detector(store.root / first.path, device="cpu")
    models.set_metrics(store, first, models.Metrics(5, 50, {}))
    for step, value in (x.split(":") for x in steps.split()):
        if step == "back":
            workspace.rollback(int(value))
            continue
        current, number = models.current(store), models.next_round(store)
        metrics = models.Metrics(5, float(value), {}, float(value) - current.metrics.mean_ap)
        origin = (first if step == "restart" else current).path
        objection = "mean AP fell" if step == "rejected" else None
        models.add(store, detector, number, origin, {}, [*range(number)], metrics, objection)
    if not is_recorded:
        store._db.execute("UPDATE models SET settings = '{}'")
    assert words in facts.own_verdict(store)


def test_the_report_of_a_real_round(studio, tmp_path, scenes, cli):
    workspace = hl.Workspace.init(tmp_path / "workspace", classes=["Car", "<b>Van"])
    assert "No model has been judged" in workspace.report().read_text()
    (held_out := Recording(tmp_path / "held out", series=8, length=2)).write()
    workspace.add(held_out.folder, labelled=True, split="val")
    workspace.add(scenes)
    workspace.push(2)
    annotator, offered = StandIn(studio, workspace.status().project_id), 0
    for seconds, task in zip((20, 40), annotator.tasks(), strict=False):
        offered += len(task["data"]["crops"])
        kept = [x for x in task["predictions"][0]["result"] if x["id"] != "box0"]
        studio.json(
            "PATCH", f"api/annotations/{annotator.submit(task, kept)}", json={"lead_time": seconds}
        )
    workspace.pull()
    workspace.train(epochs=1)
    workspace.score()

    cli("report", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    cells = re.findall(r"<td>(.*?)</td>", page.split("Annotators")[1])
    assert cells == [
        "0",
        "2",
        str(offered),
        f"{1 - 2 / offered:.0%}",
        "0%",
        f"{2 / offered:.0%}",
        "0",
        "30.0",
    ]
    assert "The last round added 2 frames" in page
    assert "<b>Van" not in page
    addresses = re.findall(r'(?:src|href)="(.*?)"', page)
    assert Counter(x.partition(";")[0] for x in addresses) == {
        "data:image/svg+xml": 3,
        "data:image/jpeg": 4,
    }
    assert b"<svg" in base64.b64decode(addresses[0].partition(",")[2])
