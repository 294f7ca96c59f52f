"""Scoring in several processes, on this machine and on a real Ray cluster, and the cascade."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from threading import Event

import numpy as np
import psutil
import pytest
from scipy.stats import spearmanr

import heal_label as hl
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.loop.scoring import executors
from heal_label.selection.strategies import BUILT_IN
from heal_label.synthetic.recording import Recording
from heal_label.workers import machine, worker_pool
from heal_label.workers.process import Process
from heal_label.workspace.records import evidence, score_versions, scores
from heal_label.workspace.store import Store
from tests.support.machine import missing
from tests.support.samples import children, cloud, configure, save

FRAMES = 24
pytestmark = pytest.mark.xdist_group("workers")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    (made := Recording(tmp_path_factory.mktemp("scans") / "scans", series=7, length=FRAMES)).write()
    return made.folder


@pytest.fixture(scope="module")
def alone(recording, tmp_path_factory):
    """A workspace that one process has scored."""
    workspace = hl.Workspace.init(tmp_path_factory.mktemp("alone"))
    workspace.add(recording)
    workspace.score()
    return Store.open(workspace.root)


@pytest.fixture
def pool(workspace, recording, monkeypatch):
    monkeypatch.setattr(executors, "_FRAMES_A_WORKER", 2)
    monkeypatch.setattr(executors, "_FRAMES_A_JOB", 2)
    workspace.add(recording)
    return workspace


def assert_same_scores(workspace, alone):
    store, expected = Store.open(workspace.root), scores.current(alone, "pool")
    assert len(expected) == FRAMES
    assert scores.current(store, "pool") == pytest.approx(expected, rel=1e-3, abs=1e-4)
    for frame in expected:
        ours, theirs = (evidence.get(x, frame) for x in (store, alone))
        np.testing.assert_allclose(ours.inner.embedding, theirs.inner.embedding, atol=1e-3)
        assert np.array_equal(*(evidence.find_signature(x, frame) for x in (store, alone)))


def score_and_kill_a_worker(workspace, word):
    """Returns how many workers there were."""
    seen = []

    def progress(items, description):
        for index, item in enumerate(items):
            if description == "Scoring" and index == 3:
                while len(workers := children(os.getpid(), word)) < 2:
                    time.sleep(0.1)
                seen.extend(workers)
                max(workers, key=lambda x: x.cpu_times().user).kill()
            yield item

    report = hl.Workspace.open(workspace.root, progress).score()
    assert (report.scored, report.remaining, report.problems) == (FRAMES, 0, [])
    return len(seen)


def test_processes_give_the_same_scores_though_one_is_killed(pool, alone):
    configure(pool, "scoring", workers=2)
    assert score_and_kill_a_worker(pool, "heal_label.workers.process") == 2
    assert_same_scores(pool, alone)
    assert not children(os.getpid(), "heal_label.workers.process")


@pytest.fixture
def launcher(tmp_path):
    """It runs Python as its child, as the python.exe of a Windows venv does."""
    path = tmp_path / "launcher"
    path.write_text(
        f"#!{sys.executable}\n"
        "import subprocess, sys\n"
        "sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))\n"
    )
    path.chmod(0o755)
    return str(path)


def assert_ended(processes):
    deadline = time.monotonic() + 20
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.1)


def test_a_worker_behind_a_launcher_works_and_can_be_stopped(launcher, monkeypatch):
    monkeypatch.setattr(sys, "executable", launcher)
    worker = Process(Event, 1)
    assert worker.call("wait", 1.5).result() is False
    both = children(os.getpid(), "heal_label.workers.process")
    busy = worker.call("wait", 30)
    worker.kill()
    assert isinstance(busy.exception(10), worker_pool.WorkerLostError)
    worker.stop()
    assert len(both) == 2
    assert_ended(both)


@pytest.mark.parametrize("has_launcher", [False, True])
def test_a_plain_script_runs_once_and_its_workers_die_with_it(tmp_path, launcher, has_launcher):
    (script := tmp_path / "script.py").write_text(
        "import sys, time\n"
        f"sys.executable = {launcher if has_launcher else sys.executable!r}\n"
        "from heal_label.workers.process import Process\n"
        "print('once', flush=True)\n"
        "from threading import Event\n"
        "(worker := Process(Event, 1)).ready.result()\n"
        "worker.call('wait')\n"
        "print('at work', flush=True)\n"
        "time.sleep(60)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == ["once\n", "at work\n"]
        workers = children(parent.pid, "heal_label.workers.process")
        parent.kill()
        assert len(workers) == 1 + has_launcher
        assert_ended(workers)


def test_a_frame_that_has_gone_is_reported_and_spends_no_budget(workspace, recording, tmp_path):
    scans = shutil.copytree(recording / "velodyne", tmp_path / "copy")
    workspace.add(*sorted(scans.iterdir())[:4])
    for path in sorted(scans.iterdir())[:2]:
        path.unlink()
    report = workspace.score(max_frames=2)
    assert (report.scored, report.missing) == (2, len(report.problems))
    assert workspace.score().missing == 2


def test_one_frames_failure_leaves_the_others_scored(workspace, recording, monkeypatch):
    workspace.add(*sorted((recording / "velodyne").iterdir())[:4])
    inspect, failures, values = PvRcnn.inspect, [hl.HealLabelError("too large")], [np.nan, 1, 2]

    def failing_once(detector, clouds):
        if failures:
            raise failures.pop()
        return inspect(detector, clouds)

    monkeypatch.setattr(PvRcnn, "inspect", failing_once)
    monkeypatch.setattr(BUILT_IN["heal"], "value", lambda *_: values.pop(0))
    report = workspace.score()
    assert (report.scored, report.remaining, len(report.problems)) == (2, 2, 2)


def test_workers_keep_to_a_containers_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "cores", lambda: 64)
    monkeypatch.setattr(machine, "_BYTES_A_WORKER", 1e6)
    for cpu, memory, room in (("max 100", "max", 64), ("250 100", "max", 3), ("max 100", "9", 1)):
        (tmp_path / "cpu.max").write_text(f"{cpu}\n")
        (tmp_path / "memory.max").write_text(f"{memory}\n")
        assert machine.room_for_workers(["cpu"]) == room


class TestCrew:
    class Worker:
        """Answers at once, and dies of a job that is None."""

        def __init__(self, starts=True):
            self.ready = Future() if starts is None else self.call("", starts or None)

        def call(self, method, job):
            if job is None:
                (answer := Future()).set_exception(worker_pool.WorkerLostError("lost"))
            else:
                (answer := Future()).set_result(job)
            return answer

        def stop(self):
            pass

    def test_a_worker_that_never_starts_holds_up_no_job(self):
        jobs = [(x,) for x in range(9)]
        done = worker_pool.results(lambda place: self.Worker([None, True][place]), 2, "", jobs)
        assert sorted(done) == list(range(9))

    @pytest.mark.parametrize(("starts", "job"), [(True, None), (False, 1)])
    def test_it_gives_up_on_what_kills_every_worker(self, starts, job):
        with pytest.raises(hl.HealLabelError, match="lost"):
            list(worker_pool.results(lambda _: self.Worker(starts), 2, "", [(job,)]))

    def test_it_reads_only_a_little_ahead(self):
        jobs = zip(range(1000))
        next(worker_pool.results(lambda _: self.Worker(), 2, "", jobs))
        assert next(jobs)[0] <= 5


class TestRay:
    @pytest.fixture
    def address(self):
        try:
            from ray.cluster_utils import Cluster
        except ImportError:
            missing("Ray is not installed")
        head = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 2**27}
        head |= {"node_ip_address": "127.0.0.1", "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        yield cluster.address
        cluster.shutdown()

    def test_two_workers_give_the_same_scores_though_one_is_killed(self, pool, alone, address):
        configure(pool, "scoring", ray=address)
        assert score_and_kill_a_worker(pool, "ray::_Resident") == 2
        assert_same_scores(pool, alone)

    def test_a_cluster_that_is_down_is_named(self, pool, cli):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            configure(pool, "scoring", ray=(address := f"127.0.0.1:{deaf.getsockname()[1]}"))
            for command in ("score", "doctor"):
                assert f"Ray cluster at {address}" in cli(command, status=1).output


class TestCascade:
    @pytest.fixture
    def cascading(self, workspace, recording):
        configure(workspace, "queue", size=1)
        configure(workspace, "selection", strategy="heal+")
        workspace.add(recording)
        return configure(workspace, "scoring", cascade=0.25)

    def test_the_first_stages_best_get_their_true_scores(self, cascading, alone):
        report, store = cascading.score(), Store.open(cascading.root)
        assert (report.screened, report.scored, report.remaining) == (FRAMES, 6, 0)
        rough = dict(store._db.execute("SELECT frame, value FROM screenings ORDER BY value DESC"))
        true = {x: evidence.get(alone, x).doubts.sum() for x in rough}
        assert scores.current(store, "pool") == pytest.approx({x: true[x] for x in list(rough)[:6]})
        assert spearmanr(list(rough.values()), list(true.values()))[0] > 0.5
        assert (cascading.score().screened, score_versions.needs_scoring(store)) == (0, False)

        whole = configure(cascading, "scoring", cascade=0)
        assert score_versions.needs_scoring(Store.open(whole.root))
        assert whole.score(max_frames=1).remaining == FRAMES - 7

    def test_a_budget_leaves_frames_to_choose_from_and_the_next_run_goes_on(self, cascading):
        first, second = cascading.score(max_frames=4), cascading.score(max_seconds=1e-9)
        assert (first.screened, first.scored, first.remaining) == (4, 4, FRAMES - 4)
        assert second.screened == 1

    def test_it_is_only_for_a_strategy_that_it_can_foretell(self, cascading):
        with pytest.raises(hl.HealLabelError, match=r"scoring\.cascade needs"):
            configure(cascading, "selection", strategy="heal").score()
        report = configure(cascading, "selection", strategy="heal:9:heal+").score(max_frames=1)
        assert (report.screened, report.scored, report.remaining) == (0, 1, FRAMES - 1)

    def test_a_frame_with_nothing_but_ground_or_with_nothing_in_range(self, cascading, tmp_path):
        ground = cloud() * [1, 1, 0, 1] - [0, 0, 1.7, 0]
        cascading.add(
            save(tmp_path / "a.bin", ground),
            save(tmp_path / "b.bin", np.add(cloud(), [110, 0, 0, 0])),
        )
        assert cascading.score().screened == FRAMES + 2
