"""The loop against a real Label Studio, under random faults: `make faults`.

Each step lets an annotator work, then runs one command with one fault. Nothing is repaired in
between. At the end, one clean run must bring everything right.
"""

import itertools
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import heal_label as hl
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.results import to_results
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.integrations.label_studio.tool import LabelStudioTool
from heal_label.rendering.view import BevView
from heal_label.workspace.store import Store
from tests.support import faults, samples

QUEUE_SIZE = 4
COMMANDS = {"push": 10, "pull": 4, "add": 3, "score": 2, "train": 1}


class Run:
    def __init__(self, folder, studio, proxy, seed):
        self.folder, self.studio, self.proxy, self.random = (
            folder,
            studio,
            proxy,
            random.Random(seed),
        )
        self.client = Client(studio.login.url, studio.login.token)
        self.workspace = hl.Workspace.init(folder / "workspace")
        self.workspace.tool = LabelStudioTool(self.client)
        self.numbers, self.faults = itertools.count(1), Counter()
        self.submitted, self.annotations, self.frames = {}, [], 0
        self.workspace.add(self.more_frames())

    def more_frames(self):
        drive = self.folder / f"new/{self.frames}"
        for self.frames in range(self.frames + 1, self.frames + 9):  # noqa: B020
            samples.save(drive / f"{self.frames % 8}.bin", samples.cloud(self.frames) / 3)
        shutil.make_archive(self.folder / f"drives/{drive.name}", "zip", drive)
        return self.folder / "drives"

    def annotate(self):
        if not (project_id := self.workspace.status().project_id):
            return
        annotator = StandIn(self.client, project_id)
        for task in itertools.islice(annotator.tasks(), self.random.randint(0, 2)):
            self.annotations.append((task, annotator.draw(task, self.new_label(task))))
        if self.annotations and self.random.random() < 0.2:
            task, annotation = self.random.choice(self.annotations)
            results = to_results(self.new_label(task), BevView(**task["data"]["view"]))
            edited = [x | {"id": f"edited-{x['id']}", "meta": {}} for x in results]
            self.client.json("PATCH", f"api/annotations/{annotation}", json={"result": edited})

    def new_label(self, task):
        """No two are alike."""
        boxes = hl.Boxes([[next(self.numbers) / 100, 0, -1, 4, 2, 1.5, 0]], ["Car"])
        self.submitted[task["data"]["frame"]] = boxes
        return boxes

    def step(self):
        self.annotate()
        (command,) = self.random.choices(list(COMMANDS), list(COMMANDS.values()))
        if self.workspace.status().frames["pool"] < QUEUE_SIZE:
            command = "add"
        options = {"push": ["-n", QUEUE_SIZE], "train": ["--epochs", 1]}.get(command, [])
        words = (
            "-w",
            self.workspace.root,
            command,
            *([self.more_frames()] if command == "add" else options),
        )
        environment = {
            "LABEL_STUDIO_URL": self.proxy.url,
            "LABEL_STUDIO_API_KEY": self.studio.login.token,
        }
        processes, delay_s = [], self.random.uniform(0, 0.2)

        def launch(**options):
            processes.append(faults.start(*words, environment=environment, **options))
            return processes[-1]

        of_requests = {
            "dropped": faults.dropped,
            "dropped once accepted": faults.dropped_once_accepted,
            "answered in part": faults.answered_in_part,
            "timed out once accepted": faults.timed_out_once_accepted,
            "accepted late": faults.accepted_late(lambda: time.sleep(100 * delay_s)),
            "killed during a request": faults.meanwhile(lambda: processes[0].kill(), delay_s / 4),
            "server killed": faults.meanwhile(self.studio.restart, delay_s / 2),
        }
        kinds = ["killed at a write", "killed at a write", "killed at a time", "two at once"]
        kind = self.random.choice([*kinds, *of_requests] if command in ("push", "pull") else kinds)
        if kind in of_requests:
            # Most faults go to the requests that change something, and a third to the import.
            aims = {"": 5, faults.ANY_CHANGE: 4, faults.IMPORT: 1} if command == "push" else {"": 4}
            aim, before = self.random.choice(list(aims)), self.proxy.fired
            self.proxy.set_fault(of_requests[kind], aim, after=self.random.randrange(aims[aim]))
            faults.status_of(launch())
            self.proxy.set_fault(None)
            self.studio.wait_for_restart()
            has_struck = self.proxy.fired > before
        elif kind == "two at once":
            has_struck = 0 in list(map(faults.status_of, [launch(), launch()]))
        elif kind == "killed at a time":
            has_struck = faults.status_of(launch(), self.random.uniform(0, 1.5)) == -signal.SIGKILL
        else:
            write = self.random.randrange({"push": 25, "add": 20}.get(command, 6))
            has_struck = faults.status_of(launch(killed_at_write=write)) == -signal.SIGKILL
        self.faults[command, kind] += has_struck

    def outcome(self):
        workspace = self.workspace
        assert not workspace.add(self.more_frames()).problems
        pushed = workspace.push(QUEUE_SIZE)
        assert (pushed.problems, pushed.pulled.problems) == ([], [])
        assert pushed.waiting >= QUEUE_SIZE
        status = workspace.status()
        assert sum(status.frames.values()) == self.frames

        ids = [task["id"] for task in self.client.all_tasks(status.project_id, "id")]
        remote = list(self.client.chosen_tasks(status.project_id, "id,data", ids))
        for task in remote:
            assert self.client.request("GET", task["data"]["bev"]).content.startswith(b"\x89PNG")
        waiting = [x for x in workspace.queue() if x.state == "queued"]
        assert {x["data"]["frame"] for x in remote} == {
            *self.submitted,
            *(x.frame for x in waiting),
        }
        db = Store.open(workspace.root)._db
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        for path in (workspace.root / "models").iterdir():
            hl.load_detector(path, device="cpu")

        def is_lost(frame, boxes):
            stored = workspace.labels(frame)
            return stored is None or abs(stored.geometry - boxes.geometry).max() > 1e-3

        return {
            "labels submitted or edited": next(self.numbers) - 1,
            "tasks": len(remote),
            "rounds trained": status.round,
            "labels lost": sum(itertools.starmap(is_lost, self.submitted.items())),
            "duplicate tasks": len(remote) - len({x["data"]["frame"] for x in remote}),
        }


def run(folder, studio, count, seed):
    """Until `count` kills and network faults have struck. Returns those, and the outcome."""
    with faults.Proxy(studio.login.port) as proxy:
        state = Run(folder, studio, proxy, seed)
        while sum(n for (_, kind), n in state.faults.items() if kind != "two at once") < count:
            state.step()
    return +state.faults, state.outcome()


if __name__ == "__main__":
    count, seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    with tempfile.TemporaryDirectory() as scratch, faults.Studio(Path(scratch, "studio")) as studio:
        struck, outcome = run(Path(scratch).resolve(), studio, count, seed)
    for what, number in [*((", ".join(x), n) for x, n in sorted(struck.items())), *outcome.items()]:
        print(f"{what:<40}{number:>5}")
    sys.exit(bool(outcome["labels lost"] + outcome["duplicate tasks"]))
