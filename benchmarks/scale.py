"""Each interface as the pool grows, in seconds: on an otherwise idle machine."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from subprocess import DEVNULL, PIPE

import httpx

import heal_label as hl
from benchmarks.files import PROGRAM, command
from benchmarks.pools import inflate
from benchmarks.speed import KITTI, SCANS, seconds
from heal_label.integrations.label_studio import server
from heal_label.workspace.store import Store

SIZES = 1000, 10_000, 100_000
QUICK = "status", "queue", "models"
OTHERS = (
    "queue --json",
    "score",
    "push -n 10",
    "pull",
    "report",
    "review --audit --json",
    "export --format kitti {root}/out",
)


def median_s(work, *arguments):
    return statistics.median(seconds(work, *arguments) for _ in range(5))


def state_route_s(root):
    words = [PROGRAM, "-w", root, "serve", "-n", "10"]
    # It would say that another workspace's Label Studio does not call it back.
    with subprocess.Popen(words, stdout=PIPE, stderr=DEVNULL, text=True) as process:
        try:
            url = next(filter(None, (re.match(r"Uploads +(\S+)", x) for x in process.stdout)))[1]
            auth = "", (root / "serve/secret").read_text()
            with httpx.Client(base_url=url, auth=auth, trust_env=False, timeout=60) as http:
                while not http.get("/state").json()["project_url"]:
                    pass
                return median_s(http.get, "/state")
        finally:
            process.terminate()


def measured(workspace):
    root = workspace.root
    for word in QUICK:
        yield word, median_s(subprocess.check_output, [PROGRAM, "-w", root, word])
    yield "Workspace.status()", median_s(workspace.status)
    yield "Workspace.queue(100)", median_s(workspace.queue, 100)
    for words in OTHERS:
        yield words, command(root, *words.format(root=root).split())[0]
    yield "GET /state", state_route_s(root)

    with (db := Store.open(root)._db):  # as after a training, with the real frames first
        db.execute(
            "DELETE FROM scores WHERE frame IN (SELECT id FROM frames WHERE name LIKE '00%')"
        )
        db.execute("INSERT INTO scorers (model, method) VALUES (NULL, 'older')")
        db.execute("UPDATE scores SET scorer = (SELECT MAX(id) FROM scorers)")
    yield "score of a stale pool: peak GB", command(root, "score", "--max-frames", "5")[1] / 1000


def main(folder):
    real = hl.Workspace.init(folder / "real")
    real.add(*SCANS[::20], labelled=True, split="train")
    real.add(KITTI, split="train")
    real.score()
    rows = defaultdict(list)
    with server.started(hl.Workspace.init(folder / "studio").root) as studio:
        studio.wait_until_ready()
        os.environ["LABEL_STUDIO_URL"] = studio.login.url
        os.environ["LABEL_STUDIO_API_KEY"] = studio.login.token
        for size in SIZES:
            workspace = hl.Workspace.open(shutil.copytree(real.root, folder / str(size)))
            inflate(workspace, size)
            for what, figure in measured(workspace):
                rows[what].append(figure)
    print(f"{'Frames':<40}", *(f"{x:>8,}" for x in SIZES))
    for what, figures in rows.items():
        print(f"{what:<40}", *(f"{x:8.3f}" for x in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
