"""Several annotators at one real Label Studio."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import heal_label as hl
from heal_label.integrations.label_studio import tool
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.server import Login
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store
from tests.support.samples import cloud, save, write


def car(x_m, label="Car"):
    return hl.Boxes([[x_m, 0, -1, 4, 2, 1.5, 0]], [label])


def signed_up(link, email):
    """A browser that has followed an invitation, or None if it was turned away."""
    browser = httpx.Client(base_url=link.partition("/user/")[0], trust_env=False)
    browser.get(link)
    form = {"email": email, "password": "a long enough password"}
    reply = browser.post(link, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
    return browser if reply.is_redirect else None


@pytest.fixture(scope="module")
def team(studio_server):
    login = studio_server.login
    token = Client(login.url, login.token).json("GET", "api/invite")["token"]
    link = f"{login.url}/user/signup/?token={token}"
    browsers = [signed_up(link, f"{name}@example.com") for name in "abc"]
    return [Client(login.url, x.get("/api/current-user/token").json()["token"]) for x in browsers]


def rank(workspace, folder, numbers):
    """Makes the frames of these numbers the most urgent, in this order."""
    for place, number in enumerate(numbers):
        workspace.add(save(folder / f"{number}.bin", cloud(number)))
        write(folder / f"a/{number}.txt", "10 0 -1 4 2 1.5 0 Car")
        write(folder / f"b/{number}.txt", f"{12 - place / 20} 0 -1 4 2 1.5 0 Car")
    workspace.import_detections(folder / "a", folder / "b", "aligned")
    workspace.push(len(numbers))


@pytest.fixture
def annotators(studio, team, workspace, tmp_path):
    """Three, in front of the frames 0 to 11."""
    rank(workspace, tmp_path, range(12))
    return [StandIn(client, workspace.status().project_id) for client in team]


def number_of(task):
    return int(task["data"]["name"])


def test_three_at_once_through_a_rerank(workspace, annotators, tmp_path):
    def work(annotator, held):
        served = []
        for task in [held, *[None] * 3]:
            task = task or annotator.next_task()
            annotator.draw(task, car(5 + number_of(task)))
            served.append(number_of(task))
        return served

    with ThreadPoolExecutor(3) as threads:
        held = list(threads.map(StandIn.next_task, annotators))
        assert sorted(map(number_of, held)) == [0, 1, 2]
        rank(workspace, tmp_path, range(11, -1, -1))
        served = list(threads.map(work, annotators, held))
    assert sorted(x for mine in served for x in mine) == list(range(12))
    assert all(mine[1:] == sorted(mine[1:], reverse=True) for mine in served)

    frames = {int(x.name): x.frame for x in workspace.queue()}
    assert workspace.pull().labels == 12
    assert [workspace.labels(frames[x]).geometry[0, 0] for x in range(12)] == pytest.approx(
        range(5, 17)
    )


def test_a_frame_that_keeps_being_skipped_leaves_the_queue(cli, workspace, annotators):
    for annotator, message in zip(
        annotators, ["others can still label", "left the queue: 0 (task"], strict=False
    ):
        annotator.submit(task := annotator.next_task(), [], skip=True)
        assert message in cli("pull").stdout
    assert "Skipped  0" in cli("status").stdout
    assert workspace.status().frames == {"pool": 0, "queued": 11, "labelled": 0}
    assert workspace.push(12).pushed == 0
    assert number_of(annotators[2].next_task()) == 1

    annotators[0].draw(task, car(9))  # a late submission still counts
    assert (workspace.pull().labels, workspace.status().skipped_frames) == (1, [])


def test_several_annotations_and_their_deletion(cli, studio, workspace, annotators):
    task = annotators[0].next_task()
    frame, drawn = task["data"]["frame"], [car(9), car(9.2), car(9, "Cyclist")]
    ids = [annotators[x].draw(task, drawn[x]) for x in (0, 1)]
    assert workspace.pull().disagreements == {}
    ids.append(annotators[2].draw(task, drawn[2]))
    assert "Annotators differ in 2 boxes of 0 (task" in cli("pull").stdout

    for annotation, boxes in zip(reversed(ids), reversed(drawn), strict=True):
        assert workspace.labels(frame).geometry[0, 0] == pytest.approx(boxes.geometry[0, 0])
        studio.request("DELETE", f"api/annotations/{annotation}").raise_for_status()
        report = workspace.pull()
    assert (report.retracted, workspace.labels(frame)) == (1, None)
    assert (workspace.status().frames["queued"], workspace.status().new_labels) == (12, 0)
    assert len(labels.history(Store.open(workspace.root), frame)) == 5

    workspace.push(12)
    annotators[0].submit(again := annotators[0].next_task(), [])
    assert (again["id"], workspace.pull().labels) == (task["id"], 1)
    assert workspace.labels(frame) == hl.Boxes()


def test_deleting_an_annotation_brings_an_imported_label_back(
    studio, workspace, annotators, tmp_path
):
    task = annotators[0].next_task()
    write(tmp_path / "0.txt", "20 0 -1 4 2 1.5 0 Car")
    workspace.add(tmp_path / "0.bin", labelled=True)
    annotation = annotators[0].draw(task, car(9))
    workspace.pull()
    studio.request("DELETE", f"api/annotations/{annotation}").raise_for_status()
    workspace.pull()
    assert workspace.labels(task["data"]["frame"]) == car(20)


def test_a_deleted_label_stays_deleted_and_is_unlearnt(studio, workspace, annotators, tmp_path):
    served = [annotator.next_task() for annotator in annotators[:2]]
    roomy = hl.Boxes([[9, 0, -1, 20, 20, 2, 0]], ["Car"])  # to hold some of so few points
    ids = [x.draw(task, roomy) for x, task in zip(annotators, served, strict=False)]
    workspace.pull()
    workspace.export(tmp_path / "out")
    workspace.train(epochs=1)
    studio.request("DELETE", f"api/annotations/{ids[0]}").raise_for_status()
    workspace.pull()
    assert workspace.add(tmp_path / "out", labelled=True).labelled == 0
    assert (workspace.status().new_labels, workspace.train(epochs=1).frames) == (1, 1)
    assert workspace.status().new_labels == 0


def test_a_pull_looks_only_at_recent_tasks_and_misses_nothing(
    studio, workspace, annotators, monkeypatch
):
    monkeypatch.setattr(tool, "_RECENT_TASKS", 2)
    workspace.pull()
    for _ in range(5):
        annotators[0].submit(annotators[0].next_task(), [])
    take = labels.append

    def cut_short(store, revision):
        monkeypatch.setattr(labels, "append", lambda *_: sys.exit())
        take(store, revision)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "all_tasks", None)
        monkeypatch.setattr(labels, "append", cut_short)
        with pytest.raises(SystemExit):
            workspace.pull()
        monkeypatch.setattr(labels, "append", take)
        assert workspace.pull().labels == 4
    studio.request("DELETE", f"api/tasks/{workspace.queue()[-1].task_id}").raise_for_status()
    assert workspace.pull().deleted == 1


def test_the_local_server_invites_shows_only_pictures_and_ends_with_its_command(
    cli, studio_server, workspace, tmp_path
):
    assert "Start it with `heal-label studio`" in cli("invite", status=1).stderr
    shutil.copytree(
        studio_server.folder / "label-studio", workspace.root / "label-studio"
    )  # set up
    program = Path(sys.executable).with_name("heal-label")
    words = [program, "-w", workspace.root, "studio"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as command:
        try:
            assert any(b"Password" in line for line in command.stdout)
            workspace.add(save(tmp_path / "a.bin", cloud()))
            workspace.push(1)
            old = cli("invite").stdout.strip()
            new = cli("invite", "--new", "--host", "localhost").stdout.strip()
            assert signed_up(old, "old@example.com") is None
            browser, project_id = signed_up(new, "new@example.com"), workspace.status().project_id
            picture = browser.get(f"/api/projects/{project_id}/next").json()["data"]["bev"]
            assert browser.get(picture).content.startswith(b"\x89PNG")

            token = browser.get("/api/current-user/token").json()["token"]
            storage = {"project": project_id, "path": str(workspace.root / "label-studio")}
            guest = Client(Login.of(workspace.root).url, token)
            assert guest.request("POST", "api/storages/localfiles", json=storage).status_code == 400
        finally:
            command.kill()
    with pytest.raises(httpx.TransportError):  # noqa: PT012
        for _ in range(100):
            browser.get("/health")
            time.sleep(0.1)
