"""Kills, a full disk, and a server or a network that fails."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import httpx
import pytest

import heal_label as hl
from heal_label.integrations.label_studio import client, retries
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.integrations.label_studio.tool import LabelStudioTool
from heal_label.loop.tasks import deliveries
from heal_label.workspace import backups
from tests.support import fault_run, faults, samples
from tests.support.machine import missing


@pytest.fixture
def proxy(studio_server, studio, workspace, tmp_path, monkeypatch):
    """Between a workspace of five scored frames and the server."""
    workspace.add(
        *(samples.save(tmp_path / f"{seed}.bin", samples.cloud(seed)) for seed in range(5))
    )
    workspace.score()
    with faults.Proxy(studio_server.login.port) as proxy:
        monkeypatch.setenv("LABEL_STUDIO_URL", proxy.url)
        yield proxy


def remote_frames(studio, workspace):
    project_id = workspace.status().project_id
    listing = studio.json("GET", "api/tasks", params={"project": project_id, "fields": "all"})
    return sorted(task["data"]["frame"] for task in listing["tasks"])


def queued_frames(workspace):
    return sorted(x.frame for x in workspace.queue() if x.state == "queued")


def test_a_short_run_of_random_faults(studio_server, tmp_path):
    struck, outcome = fault_run.run(tmp_path, studio_server, count=12, seed=0)
    assert len(struck) > 4
    assert outcome["labels submitted or edited"] > 5
    assert (outcome["labels lost"], outcome["duplicate tasks"]) == (0, 0)


@pytest.mark.parametrize("command", ["init", "add", "score", "train"])
def test_a_kill_before_each_write(tmp_path, command):
    start, root = tmp_path / "start", tmp_path / "workspace"
    for seed in range(2):
        samples.save(tmp_path / f"in/{seed}.bin", samples.cloud(seed) / 3)
        samples.write(tmp_path / f"in/{seed}.txt", "5 0 -1 4 2 1.5 0 Car")
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    options = {"add": [archive, "--labelled"], "train": ["--epochs", 1]}.get(command, [])
    start.mkdir()
    if command != "init":
        prepared = hl.Workspace.init(start)
        command == "add" or prepared.add(tmp_path / "in", labelled=command == "train")

    def state():
        workspace = hl.Workspace.open(root)
        files = [
            x for x in root.rglob("*") if x.is_file() and not x.name.startswith("heal-label.db")
        ]
        # A backup is named by its time.
        contents = {
            x.relative_to(root): x.read_bytes() for x in files if x.parent.name != "backups"
        }
        contents["backups"] = [x.stem.rpartition("_")[2] for x in backups.newest_first(root)][:1]
        return workspace.status(), workspace.queue(), samples.labelled(workspace), contents

    def run(**fault):
        return faults.status_of(faults.start("-w", root, command, *options, **fault))

    states = []
    for write in itertools.count():
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(start, root)
        was_killed = run(killed_at_write=write) == -signal.SIGKILL
        if command == "train" and hl.Workspace.open(root).status().round:
            hl.Workspace.open(root).pull()  # only the backup is lacking, which any command makes
        else:
            assert not was_killed or run() == 0
        states.append(state())
        if not was_killed:
            break
    assert len(states) > 4
    assert all(x == states[-1] for x in states)


def test_a_full_disk(studio, tmp_path, pytestconfig):
    """On a small file system that only the test's own process sees."""
    (tmp_path / "disk").mkdir()
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=48m none disk && exec "$@"',
        "-",
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], cwd=tmp_path).returncode:
        missing("no file system of its own for a process")
    script = sys.executable, "-m", "tests.support.full_disk"
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    subprocess.run([*mounted, *script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "fault",
    [
        faults.dropped_once_accepted,
        faults.timed_out_once_accepted,
        faults.accepted_late(lambda: time.sleep(1.5)),
        lambda relay: (relay.forward(), time.sleep(6)),
    ],
    ids=["dropped", "gateway timeout", "still at work", "silent"],
)
def test_an_import_whose_answer_is_lost(studio, workspace, proxy, monkeypatch, fault):
    workspace.push(1)
    proxy.set_fault(fault, faults.IMPORT)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(hl.HealLabelError, match="again"):  # noqa: PT012
        patch.setattr(client, "_TIMEOUT", httpx.Timeout(5))
        workspace.push(3)
    assert workspace.push(3).pushed == 0
    assert remote_frames(studio, workspace) == queued_frames(workspace)
    assert len(queued_frames(workspace)) == 3
    assert (
        StandIn(studio, workspace.status().project_id).next_task()["id"]
        == workspace.queue()[0].task_id
    )


def test_tasks_that_arrive_after_they_were_given_up(studio, workspace, proxy, monkeypatch):
    monkeypatch.setattr(deliveries, "_PATIENCE_S", 0.1)
    resent = threading.Event()
    proxy.set_fault(faults.accepted_late(resent.wait), faults.IMPORT)
    try:
        with pytest.raises(hl.HealLabelError):
            workspace.push(3)
        assert workspace.push(2).pushed == 2
    finally:
        resent.set()
    while len(remote_frames(studio, workspace)) < 5:
        time.sleep(0.1)

    # Of the late three, one is the only task of its frame, and one has been worked on.
    first = workspace.queue()[0]
    listing = studio.json("GET", "api/tasks", params={"project": workspace.status().project_id})
    (twin,) = (
        x
        for x in listing["tasks"]
        if x["data"]["frame"] == first.frame and x["id"] != first.task_id
    )
    submitted = studio.json("POST", f"api/tasks/{twin['id']}/annotations", json={"result": []})
    assert workspace.pull().labels == 1
    assert workspace.labels(first.frame) == hl.Boxes()
    assert remote_frames(studio, workspace) == sorted(
        [*queued_frames(workspace), *[first.frame] * 2]
    )

    # With both of its annotations deleted, neither task's label may come back.
    other = studio.json("POST", f"api/tasks/{first.task_id}/annotations", json={"result": []})
    for annotation in (submitted, other):
        workspace.pull()
        assert workspace.labels(first.frame) == hl.Boxes()
        studio.request("DELETE", f"api/annotations/{annotation['id']}").raise_for_status()
    workspace.pull()
    assert workspace.labels(first.frame) is None


def test_a_restart_of_the_server_is_waited_out(studio_server, studio, workspace, proxy):
    workspace.push(2)
    annotator = StandIn(studio, workspace.status().project_id)
    annotator.submit(annotator.next_task(), [])
    proxy.set_fault(faults.meanwhile(studio_server.restart, 0), "GET /api/tasks")
    try:
        assert workspace.pull().labels == 1
    finally:
        studio_server.wait_for_restart()
    assert proxy.fired == 1


def test_retries_end(workspace, proxy, monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES_S", [0, 0, 0])
    workspace.push(1)
    proxy.set_fault(faults.dropped, "GET /api/tasks", times=99)
    with pytest.raises(hl.HealLabelError, match="does not answer"):
        workspace.pull()
    assert proxy.fired == 4


def test_a_task_that_a_listing_passes_over_is_not_taken_for_deleted(studio, workspace, proxy):
    class Shifting(LabelStudioTool):
        def stamps(self, known):
            return dict(sorted(super().stamps(known).items())[1:])

    workspace.push(2)
    workspace.tool = Shifting(studio)
    report = workspace.push(2)
    assert (report.pulled.deleted, report.pushed) == (0, 0)
