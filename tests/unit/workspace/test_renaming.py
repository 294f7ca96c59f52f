"""Changing a class's name, and settings that would orphan labels."""

import numpy as np
import pytest

import heal_label as hl
from heal_label.loop.tasks.suggestions import Suggester
from heal_label.workspace.records import frames, labels
from tests.support.annotating import annotator_for, as_served
from tests.support.samples import edit_settings, labelled

NEW_NAMES = {"Car": "Road vehicle"}


def reopened(workspace):
    return hl.Workspace.open(workspace.root)


@pytest.fixture
def trained(workspace, scenes):
    first, second, third, *pool = sorted((scenes / "velodyne").iterdir())
    workspace.add(first, second, labelled=True)
    workspace.add(third, labelled=True, split="val")
    workspace.add(*pool)
    workspace.train(epochs=1)
    workspace.score()
    return workspace


@pytest.mark.parametrize("was_edited", [False, True])
@pytest.mark.slow
def test_labels_scores_and_models_follow_a_rename(cli, trained, scenes, was_edited):
    before, queue = labelled(trained), trained.queue()
    precisions = [trained.evaluate(x)["Car"] for x in (0, 1)]
    if was_edited:
        edit_settings(trained, '"Car",', '"Road vehicle",')
        assert "heal-label rename-class Car 'Road vehicle'" in cli("status", status=1).stderr
    cli("rename-class", "Car", "Road vehicle")

    workspace = reopened(trained)
    assert workspace.classes == ("Road vehicle", "Pedestrian", "Cyclist")
    assert labelled(workspace) == {name: x.renamed(NEW_NAMES) for name, x in before.items()}
    assert (workspace.queue(), workspace.score().scored) == (queue, 0)
    assert [workspace.evaluate(x)["Road vehicle"] for x in (0, 1)] == precisions
    assert "Road vehicle" in workspace.models()[1].metrics.average_precisions
    assert "# epochs = 10" in (workspace.root / "heal-label.toml").read_text()
    workspace.add(scenes / "velodyne/000005.bin", labelled=True)
    assert "Road vehicle" in workspace.labels("000005").labels

    workspace.rename_class("Road vehicle", "Car")
    assert labelled(reopened(workspace)).items() >= before.items()
    assert reopened(workspace).evaluate(1)["Car"] == precisions[1]


def test_taking_a_labelled_class_out_needs_a_word(cli, workspace, scenes):
    workspace.add(scenes, labelled=True)
    before = labelled(workspace)
    edit_settings(workspace, '"Pedestrian", ', "")
    assert 'ignored_classes = ["Pedestrian"]' in cli("train", status=1).stderr
    edit_settings(workspace, "# ignored_classes = []", 'ignored_classes = ["Pedestrian"]')
    assert labelled(reopened(workspace)) == before


def test_a_class_that_no_label_has_used_can_go(workspace, scenes):
    edit_settings(workspace, '"Pedestrian", ', "")
    assert "Pedestrian" in reopened(workspace).add(scenes, labelled=True).unknown_classes
    assert reopened(workspace).classes == ("Car", "Cyclist")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Boat", "Ship", "There is no class Boat"),
        ("Vehicle", "Cyclist", "Cyclist already"),
        ("Vehicle", "cyclist", "each only once"),
        ("Vehicle", "$x", "not a class name"),
        ("Cyclist", "Car", "former name of Vehicle"),
    ],
)
@pytest.mark.slow
def test_a_rename_that_would_mix_classes_changes_nothing(cli, workspace, scenes, old, new, message):
    workspace.add(scenes, labelled=True)
    workspace.rename_class("Car", "Vehicle")
    before = labelled(workspace)
    assert message in cli("rename-class", old, new, status=1).stderr
    assert labelled(reopened(workspace)) == before


def test_a_rename_that_was_cut_short_is_finished(cli, workspace, scenes):
    workspace.add(scenes, labelled=True)
    settings = workspace.root / "heal-label.toml"
    text = settings.read_text()
    workspace.rename_class("Car", "Vehicle")
    before = labelled(workspace)
    settings.write_text(text)  # it is written last
    assert "rename-class Car Vehicle" in cli("status", status=1).stderr
    cli("rename-class", "Car", "Vehicle")
    assert labelled(reopened(workspace)) == before


def test_tasks_from_before_a_rename_give_labels_with_the_new_name(cli, studio, workspace, scenes):
    workspace.add(scenes)
    workspace.push(3)
    annotator = annotator_for(studio, workspace)
    annotator.submit(done := annotator.next_task(), as_served(done))
    held = annotator.next_task()
    edit_settings(workspace, '"Car",', '"Vehicle",')
    assert "rename-class Car Vehicle" in cli("pull", status=1).stderr
    cli("rename-class", "Car", "Vehicle")

    workspace = reopened(workspace)
    workspace.push(3)
    annotator.submit(held, as_served(held))
    for task in annotator.tasks():
        annotator.submit(task, as_served(task))
    workspace.pull()
    names = [set(x.labels) for x in labelled(workspace).values()]
    assert [("Vehicle" in x, "Car" in x) for x in names] == [(True, False)] * 4


@pytest.mark.parametrize(("old", "new"), [("Car", "Pedestrian"), ("Pedestrian", "Car")])
def test_a_class_that_was_taken_out_is_not_merged(cli, workspace, scenes, old, new):
    workspace.add(scenes, labelled=True)
    edit_settings(workspace, '"Pedestrian", ', "")
    edit_settings(workspace, "# ignored_classes = []", 'ignored_classes = ["Pedestrian"]')
    assert "does not merge" in cli("rename-class", old, new, status=1).stderr


def test_a_viewer_from_before_a_rename_and_a_restore_keep_the_new_name(cli, workspace, scenes):
    workspace.add(scenes, labelled=True)
    boxes = workspace.labels("000000")
    cli("rename-class", "Car", "Road vehicle")
    cli("restore")
    workspace.correct("000000", boxes)
    assert reopened(workspace).labels("000000") == boxes.renamed(NEW_NAMES)


@pytest.mark.slow
def test_a_renamed_car_is_still_fitted_and_audited_as_a_car(tmp_path, scenes):
    def findings(workspace):
        store, frame = workspace._store, frames.named(workspace._store, "000000").id
        sample = labels.sample(store, labels.current_id(store, frame))
        clicks = sample.boxes.geometry[:, :2]
        fits = [Suggester().at_click(store, frame, workspace.classes, x).geometry for x in clicks]
        suspicions = [x.suspicion for x in workspace.audit().frames]
        return np.concatenate(fits).tolist(), suspicions, sample.lookalike_of(workspace.classes[0])

    first, second = (hl.Workspace.init(tmp_path / x, "kitti") for x in "ab")  # with no model
    for workspace in (first, second):
        workspace.add(scenes, labelled=True)
    second.rename_class("Car", "Vehicle")
    assert findings(second) == findings(first)
