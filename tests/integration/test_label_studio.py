"""The loop against a real Label Studio."""

import io
import math
import shutil
import socket

import httpx
import numpy as np
import pytest
from PIL import Image

import heal_label as hl
from heal_label.workspace.records import labels, tasks
from heal_label.workspace.store import Store
from tests.support.annotating import annotator_for, as_served, queued

RECTANGLE = {"id": "a", "from_name": "box", "to_name": "bev", "type": "rectanglelabels"}


def everything_on(studio, workspace):
    project_id = workspace.status().project_id
    listing = studio.json("GET", "api/tasks", params={"project": project_id, "fields": "all"})
    for task in listing["tasks"]:
        for item in task["predictions"] + task["annotations"]:
            del item["created_ago"]
    return studio.json("GET", f"api/projects/{project_id}")["model_version"], listing["tasks"]


@pytest.fixture
def pushed(studio, workspace, scenes):
    """An annotator in front of three tasks."""
    workspace.add(scenes)
    workspace.push(3)
    return annotator_for(studio, workspace)


def test_two_rounds_on_real_frames(studio, workspace, kitti):
    workspace.add(*sorted((kitti / "training" / "velodyne").iterdir())[:16])
    assert workspace.score().scored == 16
    best = workspace.queue()[:4]  # a near-duplicate follows
    assert workspace.push(8).pushed == 8
    first_round, annotator = queued(workspace), annotator_for(studio, workspace)
    assert [x.frame for x in first_round[:4]] == [x.frame for x in best]

    untouched = annotator.next_task()
    annotator.submit(untouched, as_served(untouched))

    # By hand: a 4 m by 2 m car at (20, 3) m and 30° has its front left corner at (21.232, 4.866).
    drawn = annotator.next_task()
    view = drawn["data"]["view"]
    size = Image.open(io.BytesIO(studio.request("GET", drawn["data"]["bev"]).content)).size
    width_m, height_m = (side / view["pixels_per_m"] for side in size)
    assert width_m != height_m
    rectangle = {
        "x": 100 * (21.23205 - view["left_m"]) / width_m,
        "y": 100 * (view["top_m"] - 4.86603) / height_m,
        "width": 100 * 2 / width_m,
        "height": 100 * 4 / height_m,
        "rotation": 60,
        "rectanglelabels": ["Car"],
    }
    annotator.submit(drawn, [RECTANGLE | {"value": rectangle}])

    held = annotator.next_task()
    assert [x["id"] for x in (untouched, drawn, held)] == [x.task_id for x in first_round[:3]]
    assert workspace.pull().labels == 2
    store = Store.open(workspace.root)

    def assert_returned_as_sent(task):
        sent, back = (
            tasks.get(store, task["data"]["key"]).boxes,
            workspace.labels(task["data"]["frame"]),
        )
        assert len(sent)
        np.testing.assert_allclose(back.geometry, sent.geometry, atol=1e-3, rtol=0)
        assert back.labels.tolist() == sent.labels.tolist()

    assert_returned_as_sent(untouched)
    (box,) = workspace.labels(drawn["data"]["frame"]).geometry
    np.testing.assert_allclose(box[[0, 1, 3, 4, 6]], [20, 3, 4, 2, math.radians(30)], atol=1e-3)

    workspace.train(epochs=3)
    assert workspace.score().scored == 14
    second_push = workspace.push(10)
    assert (second_push.pushed, second_push.reranked) == (4, 6)
    second_round = [x for x in queued(workspace) if x.task_id != held["id"]]
    assert [x.task_id for x in second_round] != sorted(x.task_id for x in second_round)

    annotator.submit(held, as_served(held))  # opened before the re-rank
    served = []
    for task in annotator.tasks():
        served.append(task["id"])
        annotator.submit(task, as_served(task))
    assert served == [x.task_id for x in sorted(second_round, key=lambda x: -x.score)]
    assert workspace.pull().labels == 10
    assert_returned_as_sent(held)
    assert workspace.status().frames == {"pool": 4, "queued": 0, "labelled": 12}


def test_push_and_pull_twice_change_nothing(studio, workspace, pushed):
    task = pushed.next_task()
    pushed.submit(task, as_served(task))
    assert (workspace.pull().labels, workspace.push(3).pushed) == (1, 1)
    store = Store.open(workspace.root)
    workspace.pull()
    before = everything_on(studio, workspace), list(store._db.iterdump())
    assert (workspace.push(3).pushed, workspace.pull().labels) == (0, 0)
    assert (everything_on(studio, workspace), list(store._db.iterdump())) == before


def test_skips_and_drafts_are_no_labels_but_an_empty_submission_is(studio, workspace, pushed):
    skipped = pushed.next_task()
    pushed.submit(skipped, as_served(skipped), skip=True)
    empty = pushed.next_task()
    pushed.submit(empty, [])
    draft = pushed.next_task()
    studio.json("POST", f"api/tasks/{draft['id']}/drafts", json={"result": as_served(draft)})

    report = workspace.pull()
    assert (report.labels, report.skipped) == (1, 1)
    assert [workspace.labels(x["data"]["frame"]) for x in (skipped, empty, draft)] == [
        None,
        hl.Boxes(),
        None,
    ]
    assert workspace.push(3).pushed == 2


def test_a_later_edit_is_a_new_revision(studio, workspace, pushed):
    task = pushed.next_task()
    annotation = pushed.draw(task, hl.Boxes([[20, 0, -1, 4, 2, 1.5, 0]], ["Car"]))
    workspace.pull()
    studio.json("PATCH", f"api/annotations/{annotation}", json={"result": []})
    assert workspace.pull().labels == 1
    (first_id, first), (_, second) = labels.history(
        Store.open(workspace.root), task["data"]["frame"]
    ).items()
    assert (len(first.boxes), len(second.boxes), second.based_on) == (1, 0, first_id)


def test_one_unreadable_submission_does_not_hold_up_the_rest(cli, workspace, pushed):
    broken = pushed.next_task()
    pushed.submit(broken, [RECTANGLE | {"value": {"x": 1}}])
    pushed.submit(pushed.next_task(), [])
    assert f"Task {broken['id']} cannot be read" in cli("pull", status=1).stderr
    assert workspace.status().frames["labelled"] == 1
    assert "would lose a label" in cli("push", "--new-project", status=1).stderr


def test_a_queued_frame_cannot_become_validation(workspace, scenes, pushed):
    assert len(workspace.add(scenes, labelled=True, split="val").problems) == 3
    assert workspace.status().frames == {"pool": 0, "queued": 3, "labelled": 3}


def test_the_classes_change_while_tasks_wait(workspace, pushed):
    pushed.draw(pushed.next_task(), hl.Boxes([[20, 0, -1, 2, 1, 1.7, 0]], ["Cyclist"]))
    settings = workspace.root / "heal-label.toml"
    settings.write_text(
        settings.read_text().replace('"Cyclist"]', '"Cone"]\nignored_classes = ["Cyclist"]')
    )
    workspace = hl.Workspace.open(workspace.root)
    assert workspace.push(2).pulled.labels == 1

    task = pushed.next_task()
    pushed.draw(task, hl.Boxes([[20, 0, -1, 0.4, 0.4, 0.7, 0]], ["Cone"]))
    workspace.pull()
    (revision,) = labels.history(Store.open(workspace.root), task["data"]["frame"]).values()
    assert revision.classes == ("Car", "Pedestrian", "Cyclist", "Cone")


def test_a_frame_labelled_elsewhere_goes_last_and_still_counts(workspace, scenes, pushed):
    top = queued(workspace)[0]
    workspace.add(scenes / "velodyne" / f"{top.name}.bin", labelled=True)
    workspace.push(3)
    served = [task["id"] for task in pushed.tasks() if pushed.submit(task, [])]
    assert (len(served), served[-1]) == (4, top.task_id)
    workspace.pull()
    assert workspace.labels(top.frame) == hl.Boxes()


def test_deleting_a_task_or_the_project_loses_no_label(cli, studio, workspace, scenes, pushed):
    shutil.rmtree(scenes)
    pushed.submit(pushed.next_task(), [])
    studio.request("DELETE", f"api/tasks/{queued(workspace)[-1].task_id}").raise_for_status()
    assert workspace.pull().deleted == 1
    assert workspace.status().frames == {"pool": 4, "queued": 1, "labelled": 1}

    studio.request("DELETE", f"api/projects/{workspace.status().project_id}").raise_for_status()
    assert "--new-project" in cli("pull", status=1).stderr
    cli("push", "--new-project", "-n", 2)
    assert workspace.status().frames == {"pool": 3, "queued": 2, "labelled": 1}


def test_leaving_a_project_takes_its_finished_work_along(workspace, pushed):
    old_project = workspace.status().project_id
    pushed.submit(pushed.next_task(), [])
    assert workspace.push(1, new_project=True).pulled.labels == 1
    assert workspace.status().project_id != old_project
    assert workspace.status().frames == {"pool": 4, "queued": 1, "labelled": 1}


def test_push_stays_within_what_a_budget_scored(cli, studio, workspace, scenes):
    workspace.add(scenes)
    workspace.score(max_frames=2)
    assert workspace.push(5).pushed == 2
    output = cli("push", "-n", 5).stdout
    assert "Pushed 0 tasks" in output
    assert "4 unscored frames" in output


def test_cycle_starts_without_a_model(cli, studio, scenes, tmp_path):
    cli("init", "--preset", "kitti", "--classes", "car,<b>Cone & co</b>")
    cli("add", scenes)
    assert "no model yet" in cli("score", status=1).stderr
    assert "There is no model yet" in cli("cycle", "-n", 2).stdout
    workspace = hl.Workspace.open(tmp_path / "workspace")
    assert {x.name for x in queued(workspace)} == {"000000", "000004"}
    project = studio.json("GET", f"api/projects/{workspace.status().project_id}")
    assert project["parsed_label_config"]["box"]["labels"] == ["Car", "<b>Cone & co</b>"]

    annotator = annotator_for(studio, workspace)
    annotator.draw(annotator.next_task(), hl.Boxes([[8, 0, -1.5, 4, 2, 1.5, 0]], ["Car"]))
    output = cli("cycle", "-n", 2, "--epochs", 1, "--max-frames", 1).stdout
    for step in (
        "Pulled 1 label",
        "Trained round 1",
        "Scored 2 frames",
        "half turn",
        "Pushed 1 task",
    ):
        assert step in output
    assert "no training to do" in cli("cycle", "-n", 2, "--max-frames", 1).stdout


def test_a_frame_with_no_detections_and_an_odd_name(studio, workspace, tmp_path):
    np.float32([[5, 0, -1.7, 0.2]]).tofile(tmp_path / "<i>é.bin")
    workspace.add(tmp_path / "<i>é.bin")
    workspace.push(1)
    task = annotator_for(studio, workspace).next_task()
    assert as_served(task) == []
    assert "&lt;i&gt;é" in task["data"]["why"]


def test_the_local_server_is_closed_to_sign_up(studio):
    with httpx.Client(base_url=studio.url, trust_env=False) as browser:
        browser.get("/user/signup/")
        form = {"email": "new@example.com", "password": "a long enough password"}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        assert browser.post("/user/signup/", data=form).status_code == 403
    assert form["email"] not in [x["email"] for x in studio.json("GET", "api/users")]


FORGED_PERSONAL_TOKEN = (
    "eyJhbGciOiJIUzI1NiJ9.eyJ0b2tlbl90eXBlIjoicmVmcmVzaCIsImV4cCI6OTk5OTk5OTk5OX0.AAAA"
)


def test_a_wrong_token_or_a_server_that_is_down_loses_nothing(cli, workspace, pushed):
    pushed.submit(pushed.next_task(), [])
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        for name, value, message in (
            ("API_KEY", "not-the-token", "does not accept the token"),
            ("API_KEY", FORGED_PERSONAL_TOKEN, "does not accept the token"),
            ("URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}", "does not answer"),
            ("URL", "localhost", "must start with http"),
        ):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv(f"LABEL_STUDIO_{name}", value)
                for command in ("push", "pull", "cycle"):
                    errors = cli(command, status=1).stderr
                    assert message in errors
                    assert name == "URL" or value not in errors
    assert workspace.pull().labels == 1
