"""Run by `test_a_full_disk`, where `disk/` is a small file system of its own."""

import os
import shutil
from pathlib import Path

import heal_label as hl
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.stand_in import StandIn
from tests.support import samples

DISK = Path("disk").resolve()
ROOT, BALLAST = DISK / "workspace", DISK / "ballast"


def with_ever_more_room(step):
    for refusals, room_kib in enumerate([0, 32, 48, 64, 96, 128, 192, 256, 1024, 4096, 16384]):
        BALLAST.write_bytes(bytes(max(shutil.disk_usage(DISK).free - 1024 * room_kib, 0)))
        try:
            for problem in getattr(step(), "problems", []):
                raise hl.HealLabelError(problem)
        except hl.HealLabelError as error:
            assert "disk is full" in str(error), error  # noqa: PT017
        else:
            assert refusals > 0
            return
        finally:
            BALLAST.unlink()
    raise AssertionError("it never went through")


def opened():
    return hl.Workspace.open(ROOT)


for seed in range(6):
    samples.save(Path(f"pool/{seed}.bin"), samples.cloud(seed, 4000) / 3)
samples.write(samples.save(Path("known/a.bin"), samples.cloud(9, 4000)).with_suffix(".txt"), "")

with_ever_more_room(lambda: hl.Workspace.init(ROOT))
with_ever_more_room(lambda: opened().add("known", labelled=True))
with_ever_more_room(lambda: opened().add("pool"))
with_ever_more_room(lambda: opened().score())
with_ever_more_room(lambda: opened().push(3))

client = Client(os.environ["LABEL_STUDIO_URL"], os.environ["LABEL_STUDIO_API_KEY"])
annotator = StandIn(client, opened().status().project_id)
tasks = [
    x for x in annotator.tasks() if annotator.draw(x, hl.Boxes([[5, 0, -1, 4, 2, 1.5, 0]], ["Car"]))
]
assert len({x["data"]["frame"] for x in tasks}) == len(tasks) == 3

with_ever_more_room(lambda: opened().pull())
with_ever_more_room(lambda: opened().train(epochs=1))
status = opened().status()
assert (status.frames, status.round) == ({"pool": 3, "queued": 0, "labelled": 4}, 1)
assert [len(opened().labels(x["data"]["frame"])) for x in tasks] == [1, 1, 1]
assert opened().score().scored == 3
