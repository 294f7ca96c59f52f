"""Reviewing, with no window."""

import json
import math
import re
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import heal_label as hl
from heal_label.integrations.viewer import captions
from heal_label.integrations.viewer.controls import MOUSE, Controls
from heal_label.integrations.viewer.editing import Editor
from heal_label.integrations.viewer.scene import pointing
from heal_label.integrations.viewer.scene.display import Colouring, Display
from heal_label.integrations.viewer.scene.drawing import point_colours
from heal_label.integrations.viewer.scene.viewpoint import Angle, Viewpoint
from heal_label.integrations.viewer.session import Session
from heal_label.templates import TEMPLATES
from heal_label.workspace.listing import Filters, Listing
from heal_label.workspace.records import frames, labels, score_versions
from heal_label.workspace.store import Store
from tests.support import planting
from tests.support.samples import assert_same_boxes, cloud, save

pytestmark = pytest.mark.slow

NORTH = hl.Boxes([[10, 5, -1, 4, 2, 1.5, math.pi / 2], [20, 5, -1, 1, 1, 2, 0]], ["Car", "Cyclist"])
SCREEN = Viewpoint(size_px=(800, 600))


def controls_of(workspace, frame=None, **filters):
    controls = Controls(
        Session(workspace.root, workspace.pull, Filters(**filters), frame=frame), Display()
    )
    controls.display.resize(SCREEN.size_px)
    return controls


def press(controls, keys):
    for key in keys.split():
        controls.press_key(key)


@pytest.fixture
def scored(workspace, scenes):
    workspace.add(scenes)
    workspace.score()
    return workspace


@pytest.fixture
def real(workspace, kitti):
    workspace.add(kitti / "training" / "velodyne" / "000008.bin", labelled=True)
    return workspace


def test_edits_follow_the_box_and_are_undone_one_by_one():
    editor = Editor(NORTH)
    editor.move(0, 1)
    assert not editor.has_changes
    editor.select_next(1)
    editor.move(0, 1)
    editor.move(1, 0.5)
    editor.resize(0, 1)
    editor.resize(2, 0.5)
    editor.resize(1, -9)
    editor.flip()
    editor.relabel("A much longer name")
    assert_same_boxes(editor.box, [9.5, 6, -0.75, 5, 0.1, 2, -math.pi / 2], 1e-9)
    editor.delete()
    assert editor.boxes == NORTH[[1]]
    editor.undo()
    assert (editor.selected, editor.boxes.labels[0]) == (0, "A much longer name")
    for _ in range(9):
        editor.undo()
    assert not editor.has_changes
    editor.redo()
    assert_same_boxes(editor.box, [10, 6, -1, 4, 2, 1.5, math.pi / 2], 1e-9)


@pytest.mark.parametrize(
    ("angle", "start_m", "end_m", "expected"),
    [
        (Angle.OBLIQUE, [10, 5, -1], [11, 7, -1], [11, 7, -1, 4, 2, 1.5, math.pi / 2]),
        (Angle.TOP, [10, 7, -1], [10.5, 8, -1], [10, 5.5, -1, 5, 2, 1.5, math.pi / 2]),
        (Angle.TOP, [10, 7.8, -1], [8, 7, -1], [10, 5, -1, 4, 2, 1.5, 3 * math.pi / 4]),
        (Angle.SIDE, [10, 5, -1], [10, 5, -0.6], [10, 5, -0.6, 4, 2, 1.5, math.pi / 2]),
        (Angle.FRONT, [10, 5, -1.75], [10, 5, -2.25], [10, 5, -1.25, 4, 2, 2, math.pi / 2]),
    ],
    ids=["moved over the ground", "nose pulled out", "turned", "lifted", "floor lowered"],
)
def test_dragging(angle, start_m, end_m, expected):
    box = NORTH.geometry[0]
    viewpoint = SCREEN.at(box, angle)
    start_px, end_px = viewpoint.to_pixels(np.array([start_m, end_m], float))
    drag = pointing.Drag(box, pointing.handle_at(start_px, box, viewpoint), start_px, viewpoint)
    assert_same_boxes(drag.box_for(end_px), expected, 0.01)


def test_the_sensors_view_is_from_the_origin_and_a_side_view_hides_what_is_behind():
    np.testing.assert_allclose(SCREEN.at(NORTH.geometry[0], Angle.SENSOR).eye_m, 0, atol=1e-9)
    side = SCREEN.at(NORTH.geometry[0], Angle.SIDE)
    nose_px, roof_px, other_px = side.to_pixels(np.array([[10, 7, -1], [10, 5, 0], [20, 5, -1.0]]))
    assert nose_px[0] > 400
    assert roof_px[1] < 300
    assert np.isinf(other_px).all()
    assert pointing.boxes_at(np.array([400, 300]), NORTH.geometry, side) == [0]


def test_zooming_keeps_what_is_under_the_pointer():
    top, spot_m = SCREEN.at(NORTH.geometry[0], Angle.TOP), np.array([[11, 7, -1.0]])
    (pixel,) = top.to_pixels(spot_m)
    np.testing.assert_allclose(top.zoomed(0.5, pixel).to_pixels(spot_m)[0], pixel, atol=0.1)


def test_a_drag_is_one_step_of_undo(real):
    controls = controls_of(real)
    press(controls, "right t")
    controls.display.advance(to_the_end=True)
    controls.press(np.array([400, 300]), is_panning=False)
    for column in (420, 440):
        controls.move(np.array([column, 300]))
    controls.release(np.array([460, 300]))
    assert controls.session.editor.has_changes
    press(controls, "ctrl+z")
    assert not controls.session.editor.has_changes


def test_the_list_is_ranked_and_filtered(scored):
    queue, store = scored.queue(), Store.open(scored.root)

    def listed(**filters):
        return [x.frame for x in Listing(store, Filters(**filters)).rows(0, 9)]

    assert listed() == listed(round=0) == [x.frame for x in queue]
    assert listed(round=1) == listed(label="labels") == []
    assert listed(cause=queue[0].cause) == [x.frame for x in queue if x.cause == queue[0].cause]
    scored.correct(queue[0].frame, NORTH[[1]])
    scored.decide(queue[3].name, "first")
    assert listed() == [queue[i].frame for i in (3, 1, 2, 4, 5, 0)]
    assert listed(state="labelled") == listed(state="labelled", label="Cyclist") == [queue[0].frame]
    assert listed(state="labelled", label="Car") == []


def test_a_conflict_is_flown_to_and_glows(scored):
    controls = controls_of(scored)
    case = controls.session.case
    controls.show_spot(len(controls.session.findings))
    controls.display.advance(to_the_end=True)
    centre_m = case.conflicts[0].boxes.geometry[0, :3]
    assert math.dist(controls.display.viewpoint.target_m, centre_m) < 1
    redness = point_colours(case, Colouring.CONFLICT)[:, 0]
    to_box_m = np.linalg.norm(case.scan.points[:, :3] - centre_m, axis=1)
    assert redness[to_box_m < 2].max() > 0.6 > np.median(redness)


def test_leaving_with_unsaved_edits_asks_first(scored):
    controls = controls_of(scored)
    session, first = controls.session, controls.session.case
    press(controls, "right w n")
    assert session.case is first
    session.go_on(save=False)
    assert (session.index, scored.labels(first.frame.id)) == (1, None)
    press(controls, "right w ctrl+q")
    assert not session.is_over
    session.go_on(save=True)
    assert session.is_over
    assert_same_boxes(
        scored.labels(session.case.frame.id).geometry, session.editor.boxes.geometry, 0
    )


def test_a_label_that_came_while_the_frame_was_loaded_ahead_is_shown(scored):
    controls = controls_of(scored)
    controls.session._loader._thread.submit(lambda: None).result()
    scored.correct(scored.queue()[1].frame, NORTH)
    press(controls, "n")
    assert controls.session.editor.boxes == NORTH


def test_saving_does_not_wait_for_a_training(scored):
    controls = controls_of(scored)
    with Store.open(scored.root).exclusive():
        press(controls, "ctrl+a n ctrl+n")
    status = scored.status()
    assert (status.frames["labelled"], status.excluded_frames, status.frames["pool"]) == (1, 1, 4)
    assert status.scored == status.to_score == 4
    assert "model's boxes" in labels.get(controls.session.store, 1).source


def test_a_frame_that_returns_to_the_pool_during_scoring_is_scored_next(workspace, scenes):
    workspace.add(scenes)
    workspace.decide("000000", "never")

    def progress(items, description):
        if description == "Scoring":
            workspace.decide("000000", "none")
        return items

    assert hl.Workspace.open(workspace.root, progress).score().scored == 5
    assert score_versions.needs_scoring(Store.open(workspace.root))


def test_accepting_is_taken_back_by_accepting_again(scored):
    controls = controls_of(scored)
    press(controls, "ctrl+a ctrl+a")
    assert scored.status().frames == {"pool": 6, "queued": 0, "labelled": 0}
    scored.correct(controls.session.case.frame.id, NORTH)
    press(controls, "ctrl+a")  # on boxes that are no longer the frame's
    assert controls.session.editor.boxes == scored.labels(controls.session.case.frame.id) == NORTH


def test_a_note_that_has_not_gone_yet_outlasts_an_edit(real):
    real.decide("000008", "back", "A cyclist is missing")
    press(controls := controls_of(real), "right w ctrl+s")
    assert controls.session.decision.note == "A cyclist is missing"


def test_an_edit_keeps_what_kitti_noted_of_the_rest(real, kitti, tmp_path):
    press(controls_of(real), "right delete right w x ctrl+s")
    real.export(tmp_path / "out", "kitti")
    before, after = (
        [
            x.split()
            for x in (folder / "training" / "label_2" / "000008.txt").read_text().splitlines()
        ]
        for folder in (kitti, tmp_path / "out")
    )
    assert [x[0] for x in after] == [x[0] for x in before[1:]]
    notes, expected = (np.float64([x[1:8] for x in lines]) for lines in (after, before[1:]))
    expected[0, 2] -= math.pi  # its alpha
    np.testing.assert_allclose(notes, expected, atol=1e-3)


def test_a_frame_whose_file_has_gone_says_so_and_takes_no_label(scored, scenes):
    for scan in scenes.rglob("*.bin"):
        scan.unlink()
    controls = controls_of(scored)
    press(controls, "ctrl+a")
    assert "is gone" in controls.session.message
    press(controls, "n c t")
    assert (controls.session.index, scored.status().frames["labelled"]) == (1, 0)


def test_a_validation_frame_shows_no_boxes_to_accept(workspace, scenes, cli):
    workspace.add(scenes)
    workspace.score()
    workspace.add(scenes, split="val")
    case = controls_of(workspace).session.case
    assert (len(case.boxes), case.views) == (0, None)
    assert "held out" in cli("decide", "accept", case.frame.short_id, status=1).output


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["decide", "accept", "b"], "no pre-annotations"),
        (["decide", "back", "b", "--note", "x"], "no label"),
        (["decide", "first", "b", "--note", "x"], "Only a frame that is sent back"),
        (["decide", "none", "b"], "no decision"),
        (["decide", "first", "c"], "No frame has"),
        (["decide", "first", "a"], "2 frames fit"),
        (["review", "--class", "Boat"], "none of: Car, Pedestrian, Cyclist"),
        (["review", "--state", "queued", "--screenshot", "a.png"], "No frame fits"),
    ],
)
def test_what_cannot_be_done_is_refused(workspace, cli, tmp_path, words, cause):
    workspace.add(
        *(save(tmp_path / x, cloud(i)) for i, x in enumerate(["1/a.bin", "2/a.bin", "b.bin"]))
    )
    assert cause in cli(*words, status=1).output


@pytest.mark.parametrize("kind", planting.KINDS)
def test_each_kind_of_mistake_is_named_until_it_is_put_right(real, kind):
    store = Store.open(real.root)
    real.audit()
    sample = labels.sample(store, 1)
    real.correct("000008", planting.with_mistake(sample, kind, np.random.default_rng(1)))
    session = controls_of(real).session
    assert session.findings[0].mistake == real.audit().frames[0].cause == kind
    assert session.findings[0].description in captions.finding(session.findings[0])
    session.editor.replace_all(sample.boxes)
    assert kind not in [x.mistake for x in session.findings if x.chance > 0.5]


def test_the_audit_has_the_planted_frames_in_its_top_fifth(workspace, kitti, cli):
    workspace.add(kitti, labelled=True)
    found = [is_found for seed in range(3) for _, is_found in planting.trial(workspace, seed)]
    assert len(found) == 30
    assert np.mean(found) >= 0.8
    # Its constants were chosen on the train frames. By chance it would find a fifth.
    held_out = [x for seed in range(15) for _, x in planting.trial(workspace, seed, "val")]
    assert np.mean(held_out) >= 0.45
    worst = json.loads(cli("review", "--audit", "--json").stdout)["frames"][0]
    workspace.decide(worst["frame"], "accept")
    assert workspace.audit().frames[-1].frame == worst["frame"]


def test_the_docs_list_every_key(real):
    text = (Path(__file__).parents[3] / "docs" / "review.md").read_text()
    meanings = MOUSE | {x.keys: x.meaning for x in controls_of(real).bindings}
    listed = dict(re.findall(r"^\| (.+) \| (.+) \|$", text.replace("`", ""), re.MULTILINE))
    assert meanings.items() <= listed.items()


def test_a_workspace_of_format_1_opens_whole(scored, tmp_path):
    scored.decide(scored.queue()[0].frame, "accept")
    (folder := tmp_path / "old").mkdir()
    for name in ("heal-label.toml", "frames", "models"):
        (folder / name).symlink_to(scored.root / name)
    old = sqlite3.connect(folder / "heal-label.db")
    old.executescript(
        (TEMPLATES / "workspace" / "schema_1.sql").read_text() + "PRAGMA user_version = 1"
    )
    old.execute("ATTACH ? AS new", [str(scored.root / "heal-label.db")])
    with old:
        for (table,) in old.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            names = ", ".join(x[1] for x in old.execute(f"PRAGMA main.table_info({table})"))
            old.execute(f"INSERT INTO main.{table} SELECT {names} FROM new.{table}")
    opened = hl.Workspace.open(folder)
    assert (opened.status(), opened.queue()) == (scored.status(), scored.queue())
    with_cars = [Listing(Store.open(x), Filters(label="Car")) for x in (folder, scored.root)]
    assert with_cars[0].rows(0, 9) == with_cars[1].rows(0, 9) != []
    for frame in frames.states_in_recording_order(Store.open(folder)):
        assert opened.labels(frame) == scored.labels(frame)
