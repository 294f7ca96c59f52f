"""The loop by itself, turn by turn, against a real Label Studio."""

import threading
import zipfile
from functools import partial

import pytest

import heal_label as hl
from heal_label.integrations.label_studio.attachment import Attachment
from heal_label.integrations.label_studio.connection import connect
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop import scheduler
from heal_label.loop.ingest import watching
from heal_label.loop.reports import Added, Pushed, Trained, problems_of
from heal_label.loop.scheduler import Scheduler, ServeOptions
from heal_label.progress import silent
from heal_label.workspace.records import frames
from heal_label.workspace.store import Store
from tests.support import faults, samples
from tests.support.samples import configure


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(watching, "_SETTLE_S", 0)
    monkeypatch.setattr(scheduler, "_PAUSE_AFTER_FAILURE_S", 0)
    monkeypatch.setattr(scheduler._Pace, "is_due", True)


@pytest.fixture
def start(workspace, tmp_path):
    """Gives a function that takes one turn, and returns what was told in it."""

    def start(progress=silent, **plan):
        told, plan = [], ServeOptions([tmp_path / "scenes"], **plan)
        loop = Scheduler(
            workspace.root, plan, partial(connect, workspace.root), progress, told.append
        )

        def turn():
            told.clear()
            loop.turn()
            return list(told)

        return turn

    configure(workspace, "training", epochs=1)
    return start


def only(kind, told):
    return [x for x in told if isinstance(x, kind)]


def submit(annotator, task):
    return annotator.submit(task, task["predictions"][-1]["result"])


def test_it_tops_up_and_retrains_around_an_open_task(studio, workspace, scenes, start):
    turn = start(size=3, cycle_every=2)
    assert only(Pushed, turn())[-1].waiting == 3
    assert turn() == []
    annotator, order = StandIn(studio, workspace.status().project_id), workspace.queue()

    submit(annotator, first := annotator.next_task())
    (topped_up,) = turn()
    assert (topped_up.pulled.labels, topped_up.pushed, topped_up.reranked) == (1, 1, 0)
    held = annotator.next_task()
    assert [x["id"] for x in (first, held)] == [x.task_id for x in order[:2]]

    annotator.draw({"id": order[2].task_id, "data": held["data"], "predictions": []}, hl.Boxes())
    assert [x.frames for x in only(Trained, turn())] == [2]
    assert workspace.status().frames == {"pool": 1, "queued": 3, "labelled": 2}
    submit(annotator, held)
    assert not only(Trained, turn())
    assert workspace.labels(order[1].frame) is not None
    expected = [x.task_id for x in workspace.queue()]
    assert [task["id"] for task in annotator.tasks() if submit(annotator, task)] == expected


def test_a_top_up_takes_its_place_among_the_open_tasks(studio, workspace, scenes):
    for scan in sorted(scenes.rglob("*.bin")):
        workspace.add(scan)
        pushed = workspace.push(6)
        assert (pushed.pushed, pushed.reranked) == (1, 0)
    annotator = StandIn(studio, workspace.status().project_id)
    expected = [x.task_id for x in workspace.queue()]
    assert expected != sorted(expected)
    assert [task["id"] for task in annotator.tasks() if submit(annotator, task)] == expected


def test_the_queue_is_filled_during_a_training(studio, workspace, scenes, start, monkeypatch):
    def working_on(items, description):
        if description == "Training":
            submit(annotator, annotator.next_task())
        return items

    turn = start(working_on, size=1, cycle_every=1)
    turn()
    annotator = StandIn(studio, workspace.status().project_id)
    submit(annotator, annotator.next_task())
    monkeypatch.setattr(scheduler, "_LONG_STEP_S", 0)
    assert [type(x) for x in turn()][:3] == [Pushed, Pushed, Trained]
    assert workspace.status().new_labels == 1


def test_a_failed_training_waits_for_more_labels(studio, workspace, scenes, start):
    scans = sorted(scenes.rglob("*.bin"))
    workspace.add(*scans[:2], labelled=True)
    configure(workspace, "training", epochs=3, learning_rate=1e30)
    turn = start(size=1, cycle_every=2)
    assert ["diverged" in x for report in turn() for x in problems_of(report)] == [True]
    configure(workspace, "training", epochs=1)
    assert not only(Trained, turn())
    assert workspace.status().frames["queued"] == 1
    workspace.add(*scans[2:4], labelled=True)
    assert only(Trained, turn())


def test_a_file_is_added_once_it_is_whole_and_only_once(workspace, start, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_SETTLE_S", 1e-9)  # so it takes a second look
    path, turn = tmp_path / "scenes/drive/1.bin", start()
    for count in (200, 400):
        samples.save(path, samples.cloud()[:count])
        assert not only(Added, turn())
    assert [x.new for x in only(Added, turn())] == [1]
    assert [len(x) for x in samples.stored_points(workspace).values()] == [400]

    samples.write(path.with_name("2.pcd"), "nonsense")
    samples.save(path.with_name("3.bin"), samples.cloud(3))
    for _ in range(2):
        added, turn = only(Added, turn() + turn() + turn()), start()
        assert [(x.known, ["2.pcd" in p for p in x.problems]) for x in added] == [(0, [True])]


def test_a_useless_zip_file_holds_nothing_up(studio, workspace, scenes, start):
    turn = start(size=2)
    turn()
    with zipfile.ZipFile(scenes / "velodyne/notes.zip", "w") as archive:
        archive.writestr("readme.md", "no scans")
    annotator = StandIn(studio, workspace.status().project_id)
    submit(annotator, annotator.next_task())
    noted, pushed = turn()
    assert ("notes.zip" in noted.problems[0], pushed.pushed, turn()) == (True, 1, [])


def test_a_calibration_that_comes_after_its_scan_counts(workspace, scenes, start, tmp_path):
    turn, calibration = start(), scenes / "calib"
    calibration.rename(tmp_path / "later")
    turn()
    frame = workspace.queue()[0].frame
    assert frames.get(Store.open(workspace.root), frame).camera_view is None
    (tmp_path / "later").rename(calibration)
    turn()
    assert frames.get(Store.open(workspace.root), frame).camera_view


def test_a_command_waits_out_a_poll(workspace, scenes):
    has_begun = threading.Event()

    def poll():
        with Store.open(workspace.root).exclusive():
            has_begun.set()
            threading.Event().wait(0.5)

    threading.Thread(target=poll).start()
    has_begun.wait()
    assert workspace.add(scenes).new == 6


def test_the_local_server_calls_no_other_private_address(studio, studio_server, workspace):
    workspace.push(0)
    with faults.Proxy(studio_server.login.port) as bystander:
        attachment = Attachment(workspace.root, bystander.url, None, "a password")
        with pytest.raises(hl.HealLabelError, match="cannot or will not call"):
            attachment.keep(Store.open(workspace.root))
    assert bystander.requests == []
