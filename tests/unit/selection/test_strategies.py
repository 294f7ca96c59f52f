"""Each strategy on evidence whose right order is known, and then on real frames."""

import csv
import math
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.detector import ModelFeatures
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop.detectors import starter_weights
from heal_label.loop.scoring.choosing import Budget, choose
from heal_label.progress import silent
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.strategies import BUILT_IN, named
from heal_label.workspace.store import Store
from tests.support.samples import cloud, configure, save, write

CLASSES = "Car", "Pedestrian", "Cyclist"
NO_POINTS, NO_COUNTS = np.empty((0, 4), "f4"), np.zeros(3)


def boxes(*objects):
    """Each is a class and a confidence, then perhaps a shift and a heading."""
    rows = [[10 + 10 * i, (*x, 0)[2], -1, 4, 2, 1.5, (*x, 0, 0)[3]] for i, x in enumerate(objects)]
    return hl.Boxes(rows, [x[0] for x in objects], [x[1] for x in objects])


def seen(frame, first=(), second=None, entropy=0, variance=0, embedding=(0, 0), gradient=(0, 0)):
    views = boxes(*first), boxes(*(first if second is None else second))
    insight = ModelFeatures(entropy, variance, np.float32(embedding), np.float32(gradient))
    return Evidence.of(
        frame, views, hl.heal_score(*views, CLASSES).value, NO_POINTS, CLASSES, insight
    )


def chosen(name, frames, count, known=(), box_counts=NO_COUNTS, seed=0, batch=None):
    strategy, batch = named(name), batch or Batch(count)
    ranked = [x.frame for x in sorted(frames, key=lambda x: -strategy.value(x, box_counts))]
    evidence = {x.frame: x for x in (*frames, *known)}.__getitem__
    labels = {x.frame: x.views()[0] for x in known}
    pool = Pool(sorted(ranked), ranked, evidence, CLASSES, box_counts, list(labels), labels, seed)
    strategy.choose(pool, batch)
    batch.offer_all(ranked)
    return batch.filled()


def test_random_is_even_and_follows_its_seed():
    frames = [seen(x) for x in "abcd"]
    assert chosen("random", frames, 3, seed=1) == chosen("random", frames[::-1], 3, seed=1)
    firsts = Counter(chosen("random", frames, 1, seed=x)[0] for x in range(400))
    assert all(75 < firsts[x] < 125 for x in "abcd")


def test_entropy_and_dropout_rank_by_their_own_measure():
    frames = [seen("a", entropy=0.2, variance=3), seen("b", entropy=0.9, variance=2), seen("c")]
    assert chosen("entropy", frames, 3) == ["b", "a", "c"]
    assert chosen("mc-dropout", frames, 3) == ["a", "b", "c"]


def test_heal_ranks_a_miss_above_a_shift_above_agreement():
    car = [("Car", 0.9)]
    frames = [
        seen("agreed", car),
        seen("shifted", car, [("Car", 0.9, 0.5)]),
        seen("missed", car, []),
    ]
    assert chosen("heal", frames, 3) == ["missed", "shifted", "agreed"]


def test_coreset_goes_by_the_nearest_known_frame():
    known = [seen("left", embedding=(0, 0)), seen("right", embedding=(100, 0))]
    places = {"beyond": (-20, 0), "between": (50, 0), "its twin": (51, 0), "near": (99, 0)}
    frames = [seen(name, embedding=place) for name, place in places.items()]
    assert chosen("coreset", frames, 2, known) == ["between", "beyond"]  # not by the mean distance


def test_crb_wants_every_class_and_then_even_densities():
    mixed = [("Car", 0.9), ("Pedestrian", 0.9), ("Cyclist", 0.9)]

    def at(name, density, objects=mixed):
        evidence = seen(name, objects, gradient=(density, 1))
        return replace(evidence, densities=np.full(len(objects), float(density)))

    cars = [at(f"cars {x}", x, [("Car", 0.9)] * 9) for x in range(0, 40, 2)]
    frames = [at("sparse", 5), at("also sparse", 6), at("dense", 35), *cars, at("empty", 0, [])]
    assert [named("crb").value(x, NO_COUNTS) for x in (frames[0], frames[-1])] == pytest.approx(
        [math.log(3), 0]
    )
    assert chosen("crb", [*frames[:3], *cars[:2]], 2) == ["sparse", "dense"]


def test_kecor_passes_over_what_the_labels_or_the_batch_explain():
    random = np.random.default_rng(0)
    familiar, one, other = 3 * random.normal(size=(3, 16))

    def near(name, place):
        return seen(name, [("Car", 0.9)], embedding=place + random.normal(0, 0.01, 16))

    known = [near(f"known {x}", familiar) for x in range(6)]
    frames = [
        near("familiar", familiar),
        near("one", one),
        near("one again", one),
        near("other", other),
    ]
    assert sorted(x.removesuffix(" again") for x in chosen("kecor", frames, 2, known)) == [
        "one",
        "other",
    ]


def worth(first, second, box_counts=NO_COUNTS):
    return named("heal+").value(seen("", first, second), box_counts)


def test_heal_plus_is_symmetric_and_additive_where_heal_is_not():
    car, shifted = ("Car", 0.9), ("Car", 0.9, 0.5)
    assert worth([], [car]) == worth([car], []) > 0 == seen("", [], [car]).heal
    assert worth([car] * 5, [shifted] * 5) == pytest.approx(5 * worth([car], [shifted]))
    assert worth([car] * 5, [shifted, *[car] * 4]) == pytest.approx(worth([car], [shifted]))


def test_heal_plus_knows_confidence_heading_and_rarity():
    car, cyclist = ("Car", 0.9), ("Cyclist", 0.9)
    assert worth([car], []) > worth([("Car", 0.4)], [])
    assert worth([car], [("Car", 0.9, 0, math.pi)]) > worth([car], [car]) + 0.1
    counts = np.array([500, 50, 5])
    assert worth([cyclist], [], counts) > 3 * worth([car], [], counts)


def test_heal_plus_balances_the_classes_within_a_batch():
    frames = [seen(f"cars {x}", [("Car", 0.9)] * 12, []) for x in range(3)]
    frames.append(seen("cyclists", [("Cyclist", 0.9)] * 6, []))
    assert chosen("heal+", frames, 2) == ["cars 0", "cyclists"]


def test_a_budget_in_boxes_buys_the_most_doubt_for_each():
    car = ("Car", 0.9)
    frames = [seen("busy", [car] * 9, [car] * 6), *(seen(x, [car] * 2, []) for x in "abc")]
    batch = Batch(4, {"busy": 9, "a": 2, "b": 2, "c": 2}.get, usual_cost=3)
    assert chosen("heal+", frames, None, batch=batch) == ["a", "b"]


@pytest.mark.parametrize("name", ["coreset", "kecor", "crb", "heal+"])
@pytest.mark.slow
def test_only_a_shortlist_of_a_large_pool_is_held(name):
    class Counted(Evidence):
        alive = most = 0

        def __del__(self):
            Counted.alive -= 1

    model, random = seen("", [("Car", 0.9)], []), np.random.default_rng(0)

    def evidence(frame):
        Counted.alive += 1
        Counted.most = max(Counted.most, Counted.alive)
        insight = ModelFeatures(0, 0, *random.normal(size=(2, 8)))
        return Counted(**vars(model) | {"frame": frame, "insight": insight})

    frames, batch = list(map(str, range(30_000))), Batch(10)
    named(name).choose(Pool(frames, frames, evidence, CLASSES, NO_COUNTS), batch)
    assert len(batch.filled()) == 10
    assert Counted.most < 10_000


def test_near_duplicates_come_last_and_the_least_alike_first():
    def facing(angle):
        return np.float32([math.cos(angle), math.sin(angle)])

    angles = {"a": 0, "twin": 0.01, "nearby": 0.2, "queued": 1.2, "learnt": 2.05, "b": 2.3}

    def batch(count):
        made = Batch(
            count, signature_of=lambda x: facing(angles[x]), fresh=[facing(1.1)], learnt=[facing(2)]
        )
        made.offer_all(list(angles))
        return made.filled()

    assert batch(2) == ["a", "b"]
    assert batch(6)[2::3] == ["nearby", "twin"]


def test_the_insight_is_repeatable_and_leaves_the_boxes_alone(kitti):
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    points, state = (
        hl.read_points(kitti / "training" / "velodyne" / "000008.bin"),
        torch.get_rng_state(),
    )
    ((found, _), insight), (_, again) = detector.inspect([points, points])
    assert found == detector.detect(points)
    np.testing.assert_equal(vars(insight), vars(again))
    assert 0 < insight.entropy < math.log(3)
    assert insight.variance > 0
    assert np.abs(insight.gradient).min() > 0
    assert torch.equal(state, torch.get_rng_state())
    assert all(x.grad is None for x in detector.network.parameters())
    assert detector.inspect([NO_POINTS])[0][1].entropy == 0


@pytest.mark.slow
def test_a_default_batch_of_real_frames_takes_few_from_any_drive(workspace, kitti, tmp_path):
    rows = csv.DictReader((kitti / "frames.csv").read_text().splitlines())
    drive_of = {x["frame"]: x["drive"] for x in rows}

    def most_from_one(workspace):
        name_of = {x.frame: x.name for x in workspace.queue()}
        batch = choose(Store.open(workspace.root), Budget(20), [], silent)
        assert len(set(batch)) == 20
        return max(Counter(drive_of[name_of[x]] for x in batch).values())

    workspace.add(kitti)
    workspace.score()
    assert most_from_one(workspace) <= 5
    assert most_from_one(configure(workspace, "selection", strategy="random")) <= 5
    assert most_from_one(configure(workspace, "selection", strategy="random", distinct=False)) > 5
    (without_model := hl.Workspace.init(tmp_path / "first", "kitti")).add(kitti)
    assert most_from_one(without_model) <= 5


def test_every_strategy_runs_in_a_cycle_on_the_same_detections(studio, workspace, kitti):
    workspace.add(*sorted((kitti / "training" / "velodyne").iterdir())[:12])
    workspace.cycle(2)
    annotator = StandIn(studio, workspace.status().project_id)
    for task in annotator.tasks():
        annotator.submit(task, task["predictions"][0]["result"])
    for count, name in enumerate(BUILT_IN, 1):
        report = (workspace := configure(workspace, "selection", strategy=name)).cycle(
            count, epochs=1
        )
        assert (report.pushed.pushed, report.pushed.waiting) == (1, count)
        # Only `random` leaves the pool unscored, and it comes first.
        assert report.scored.scored == {"entropy": 9}.get(name, 0)
        assert workspace.status().strategy == name
    assert all(task["data"]["heal_score"] is not None for task in [annotator.next_task()])


def test_the_queue_can_be_sized_in_boxes(studio, workspace, scenes):
    workspace.add(scenes)
    pushed, again = workspace.push(boxes=8), workspace.push(boxes=8)
    annotator, counts = StandIn(studio, workspace.status().project_id), []
    for task in annotator.tasks():
        counts.append(len(task["data"]["crops"]))
        annotator.submit(task, [])
    assert (pushed.pushed, again.pushed) == (len(counts), 0)
    assert sum(counts) - max(counts) < 8 <= sum(counts)


@pytest.mark.slow
def test_a_schedule_changes_strategy_with_the_labels(workspace, scenes):
    workspace.add(scenes)
    workspace = configure(workspace, "selection", strategy="Entropy:2:heal")
    workspace.score()
    by_entropy = workspace.queue()
    for entry in by_entropy[:2]:
        assert workspace.status().strategy == "entropy"
        workspace.decide(entry.frame, "accept")
    assert (workspace.status().strategy, workspace.score().scored) == ("heal", 0)
    assert {x.score for x in workspace.queue()}.isdisjoint(x.score for x in by_entropy)


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        ("best", "no strategy 'best'"),
        ("kecor:heal", "selection.strategy: give a name"),
        ("a:9:b:3:c", "must rise"),
        ("heal:9:hael", "'hael'"),
    ],
)
def test_a_wrong_strategy_is_named(workspace, cli, strategy, cause):
    path = workspace.root / "heal-label.toml"
    path.write_text(
        path.read_text().replace("[selection]\n", f'[selection]\nstrategy = "{strategy}"\n')
    )
    assert cause in cli("score", status=1).output


@pytest.mark.slow
def test_an_installed_package_adds_a_strategy(workspace, tmp_path, monkeypatch):
    write(tmp_path / "ours-1.dist-info" / "METADATA", "Name: ours\nVersion: 1\n")
    write(
        tmp_path / "ours-1.dist-info" / "entry_points.txt",
        "[heal_label.strategies]\nBy-Id = ours:ById\n",
    )
    write(
        tmp_path / "ours.py",
        "import heal_label as hl\n"
        "class ById(hl.Strategy):\n"
        "    def value(self, evidence, box_counts):\n"
        "        return int(evidence.frame[:8], 16)\n",
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ours", raising=False)
    workspace.add(*(save(tmp_path / f"{x}.bin", cloud(x)) for x in range(4)))
    (workspace := configure(workspace, "selection", strategy="by-id")).score()
    frames = [x.frame for x in workspace.queue()]
    assert frames == sorted(frames, reverse=True)
