"""Reviewers and annotators on the same frames, in a real Label Studio."""

import numpy as np
import pytest

import heal_label as hl
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.integrations.label_studio.tool import LabelStudioTool
from heal_label.integrations.viewer.session import Session
from heal_label.workspace.listing import Filters
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store
from tests.support.samples import assert_same_boxes, until

FIXED = hl.Boxes([[12.3456, -4, 7.125, 4, 2, 1.5, 1], [30, 3, -1, 1, 1, 2, 0]], ["Car", "Cyclist"])


@pytest.fixture
def annotator(studio, workspace, scenes):
    workspace.add(scenes)
    workspace.push(2)
    return StandIn(studio, workspace.status().project_id)


def as_served(task):
    return task["predictions"][0]["result"]


def annotations_of(studio, task):
    return studio.json("GET", f"api/tasks/{task['id']}")["annotations"]


def classes_in(annotation):
    return [
        x["value"]["rectanglelabels"][0] for x in annotation["result"] if x["from_name"] == "box"
    ]


def update(studio, annotation, results):
    studio.json("PATCH", f"api/annotations/{annotation['id']}", json={"result": results})


def without(results, region):
    return [x for x in results if x["id"] != results[0]["id"][:-1] + str(region)]


def test_a_saved_edit_reaches_the_task_and_outlasts_pulls(studio, workspace, annotator):
    task = annotator.next_task()
    flip = as_served(task)[0] | {
        "from_name": "flags",
        "type": "choices",
        "value": {"choices": ["Flip heading"]},
    }
    annotator.submit(task, [*as_served(task), flip])
    workspace.pull()
    frame = task["data"]["frame"]
    assert f"heal-label review {frame[:12]}" in task["data"]["why"]

    session = Session(
        workspace.root,
        lambda: hl.Workspace.open(workspace.root).pull(),
        Filters(),
        frame=frame[:12],
    )
    session.editor.replace_all(FIXED)
    session.save()
    until(session.take_news)
    assert session.message == "Saved, and updated in Label Studio."
    (annotation,) = annotations_of(studio, task)
    assert classes_in(annotation) == ["Car", "Cyclist"]
    assert "flags" not in [x["from_name"] for x in annotation["result"]]
    for _ in range(2):
        assert workspace.pull() == type(workspace.pull())()
    assert workspace.labels(frame) == FIXED

    update(studio, annotation, without(annotation["result"], 1))  # on top of the reviewer's
    assert workspace.pull().labels == 1
    assert workspace.labels(frame) == FIXED[[0]]  # exactly, though its z is beyond the slider
    assert labels.current(session.store, frame).based_on == 2


@pytest.mark.parametrize("fixed", [FIXED, hl.Boxes()], ids=["boxes", "no boxes"])
@pytest.mark.parametrize("is_written_first", [True, False])
def test_a_submission_on_older_boxes_is_kept_but_loses(
    studio, workspace, annotator, fixed, is_written_first
):
    task = annotator.next_task()
    workspace.correct(frame := task["data"]["frame"], fixed)
    if is_written_first:
        assert workspace.pull().written_back == 1
    annotator.submit(task, as_served(task))
    report = workspace.pull()
    assert (report.labels, len(report.overruled), report.written_back) == (0, 1, 1)
    assert not workspace.pull().overruled
    winner, loser = labels.history(Store.open(workspace.root), frame, with_overruled=True).values()
    assert workspace.labels(frame) == winner.boxes == fixed
    assert (loser.is_overruled, len(loser.boxes)) == (
        True,
        len(classes_in({"result": as_served(task)})),
    )
    assert {tuple(classes_in(x)) for x in annotations_of(studio, task)} == {tuple(fixed.labels)}


def test_a_reviewers_label_outlasts_its_annotation(studio, workspace, annotator):
    task = annotator.next_task()
    workspace.correct(task["data"]["frame"], FIXED)
    workspace.pull()
    studio.request("DELETE", f"api/annotations/{annotations_of(studio, task)[0]['id']}")
    assert workspace.pull().retracted == 0
    assert workspace.labels(task["data"]["frame"]) == FIXED
    assert classes_in(annotations_of(studio, task)[0]) == ["Car", "Cyclist"]


def test_an_edit_made_while_label_studio_is_away_arrives_later(
    studio, workspace, annotator, monkeypatch
):
    session = Session(workspace.root, lambda: hl.Workspace.open(workspace.root).pull(), Filters())
    with monkeypatch.context() as away:
        away.delenv("LABEL_STUDIO_URL")
        session.editor.replace_all(FIXED)
        session.save()
        assert "gets it with the next pull" in session.close()
    assert workspace.push(2).pulled.written_back == 1


def test_the_next_push_honours_each_decision(workspace, annotator, cli):
    accepted, unwanted, never, best, _, last = workspace.queue()
    cli("decide", "accept", accepted.name)
    cli("decide", "never", unwanted.name, never.frame)
    cli("decide", "first", last.name)
    assert "push" in workspace.status().next or "cycle" in workspace.status().next
    assert (workspace.push(2).pushed, workspace.push(2).pushed) == (2, 0)
    served = []
    for task in annotator.tasks():
        served.append(task["data"]["frame"])
        annotator.submit(task, [], skip=True)
    assert served == [last.frame, best.frame, unwanted.frame]  # which someone may have open
    assert len(workspace.labels(accepted.frame))

    cli("decide", "none", never.name)
    assert workspace.push(1).pushed == 1
    assert annotator.next_task()["data"]["frame"] == never.frame


def test_sending_first_goes_beyond_a_full_queue_and_reorders_it(workspace, annotator):
    _, second, *_, last = workspace.queue()
    workspace.decide(last.frame, "first")
    workspace.decide(second.frame, "first")
    assert workspace.push(2).waiting == 3
    first_two = []
    for _ in range(2):
        first_two.append((task := annotator.next_task())["data"]["frame"])
        annotator.submit(task, [])
    assert first_two == [second.frame, last.frame]


def test_a_label_goes_back_with_its_note_and_keeps_what_the_editor_cannot_show(
    studio, workspace, kitti
):
    workspace.add(kitti / "training" / "velodyne" / "000001.bin", labelled=True, split="train")
    store = Store.open(workspace.root)
    before = labels.get(store, 1)
    assert before.boxes.labels.tolist() == ["Truck", "Car", "Cyclist"]
    workspace.decide("000001", "back", "Is the <b>cyclist</b> $real?")
    assert (workspace.push().pushed, workspace.push().pushed) == (1, 0)
    annotator = StandIn(studio, workspace.status().project_id)
    task = annotator.next_task()
    assert "Is the &lt;b&gt;cyclist&lt;/b&gt; $real?" in task["data"]["why"]
    annotator.submit(task, without(as_served(task), 1))

    report = workspace.push()
    assert (report.pulled.labels, report.pushed, report.waiting) == (1, 0, 0)
    after = labels.current(store, before.frame)
    assert after.boxes.labels.tolist() == ["Car", "Truck"]
    assert_same_boxes(after.boxes.geometry, before.boxes.geometry[[1, 0]], 0)
    assert (after.based_on, set(after.classes)) == (1, set(before.classes))
    np.testing.assert_equal(after.image_notes["dont_care"], before.image_notes["dont_care"])


def test_a_reviewed_label_that_is_sent_back_can_be_changed(workspace, annotator):
    frame = workspace.queue()[0].frame
    workspace.correct(frame, FIXED)
    workspace.decide(frame, "back", "Check the first note")
    workspace.push(2)
    workspace.decide(frame, "back", "Check the rest")
    workspace.push(2)
    task = annotator.next_task()
    assert "Check the rest" in task["data"]["why"]
    annotator.submit(task, without(as_served(task), 0))
    assert not workspace.pull().overruled
    assert workspace.labels(frame) == FIXED[[1]]


def test_accepting_never_beats_an_annotators_own_boxes(workspace, annotator):
    task = annotator.next_task()
    annotator.submit(task, without(as_served(task), 0))
    workspace.decide(task["data"]["frame"], "accept")
    assert (workspace.pull().labels, workspace.pull().written_back) == (1, 0)
    assert len(workspace.labels(task["data"]["frame"])) == len(task["data"]["crops"]) - 1


def test_a_submission_just_before_the_write_back_is_not_overwritten(
    workspace, annotator, monkeypatch
):
    task, write_back = annotator.next_task(), LabelStudioTool.write_back
    workspace.correct(task["data"]["frame"], FIXED)
    with monkeypatch.context() as late:
        late.setattr(
            LabelStudioTool, "write_back", lambda *x: annotator.submit(task, []) and write_back(*x)
        )
        assert workspace.pull().written_back == 0
    report = workspace.pull()
    assert (len(report.overruled), report.written_back) == (1, 1)


def test_the_old_task_cannot_undo_what_was_sent_back(studio, workspace, annotator):
    old = annotator.next_task()
    annotator.submit(old, as_served(old))
    workspace.pull()
    workspace.decide(old["data"]["frame"], "back", "The first is false")
    workspace.push(0)
    annotator.submit(new := annotator.next_task(), without(as_served(new), 0))
    workspace.pull()
    corrected = workspace.labels(old["data"]["frame"])
    update(studio, annotations_of(studio, old)[0], without(as_served(old), 1))
    assert len(workspace.pull().overruled) == 1
    assert workspace.labels(old["data"]["frame"]) == corrected


def test_an_unscored_frame_that_goes_first_gets_its_boxes(studio, workspace, scenes):
    workspace.add(scenes)
    workspace.score(max_frames=2)
    workspace.decide(unscored := workspace.queue()[-1].frame, "first")
    workspace.push(1)
    task = StandIn(studio, workspace.status().project_id).next_task()
    assert (task["data"]["frame"], bool(as_served(task))) == (unscored, True)
