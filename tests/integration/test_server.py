"""The routes of `serve`, on a real socket. No Label Studio is running, which must not matter."""

import multiprocessing
import socket
import threading
import zipfile
from contextlib import contextmanager
from urllib.parse import quote

import httpx
import pytest

import heal_label as hl
from heal_label.cli.wording import describe
from heal_label.integrations.label_studio import results
from heal_label.integrations.server import scheduler_process
from heal_label.integrations.server.journal import Journal
from heal_label.integrations.server.service import Address, Service
from heal_label.loop.reports import Noted
from heal_label.loop.scheduler import ServeOptions
from heal_label.loop.tasks.preparation import prepare
from heal_label.synthetic.recording import Recording
from heal_label.workspace.records import tasks
from heal_label.workspace.store import Store
from tests.support import samples
from tests.support.samples import until

pytestmark = pytest.mark.xdist_group("backend")

ML_ROUTES = ["POST /setup", "GET /versions", "POST /predict", "POST /webhook", "POST /train"]
OTHER_ROUTES = [
    "GET /",
    "GET /page.js",
    "GET /state",
    "POST /cycle",
    "PUT /frames/a.bin",
    "GET /docs",
]


@contextmanager
def attended(service):
    stop = threading.Event()

    def attend():
        while not stop.is_set():
            service.attend()

    (thread := threading.Thread(target=attend)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    workspace = hl.Workspace.init(folder / "workspace")
    settings = workspace.root / "heal-label.toml"
    settings.write_text(settings.read_text().replace("# max_upload_mb = 1000", "max_upload_mb = 1"))
    (recording := Recording(folder / "scenes", series=7, length=1)).write()
    workspace.add(recording.folder, labelled=True)
    store = Store.open(workspace.root)
    with store.exclusive():
        (frame,) = store._db.execute("SELECT id FROM frames").fetchone()
        tasks.record(store, task := prepare(store, frame).task)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LABEL_STUDIO_URL", raising=False)
        patch.delenv("HEAL_LABEL_SECRET", raising=False)
        service = Service(workspace.root, Address(port=0), ServeOptions(), Journal(describe, print))
        with service, attended(service):
            service.workspace, service.task = workspace, task
            yield service


@pytest.fixture
def http(served):
    auth = "anyone", served.secret.value
    with httpx.Client(base_url=served.url, auth=auth, trust_env=False, timeout=120) as client:
        yield client


def journal(http):
    return "\n".join(x["text"] for x in http.get("/state").json()["journal"])


def click(http, task, xy_m):
    x, y = task.view.to_pixels(xy_m) / task.view.size_px * 100
    context = {"result": [{"from_name": "click", "value": {"x": x, "y": y}}]}
    question = {"tasks": [{"data": {"key": task.key}}], "params": {"context": context}}
    return http.post("/predict", json=question).json()["results"][0]


def test_it_listens_on_loopback_and_keeps_its_secret_to_its_owner(served, http):
    assert served.url.startswith("http://127.0.0.1:")
    assert (served.workspace.root / "serve/secret").stat().st_mode & 0o077 == 0
    assert http.get("/health", auth=None).json() == {"status": "UP"}
    bearer = {"Authorization": f"Bearer {served.secret.value}"}
    assert http.get("/versions", auth=None, headers=bearer).is_success


@pytest.mark.parametrize("route", ML_ROUTES + OTHER_ROUTES)
def test_every_other_route_needs_the_secret(served, http, route):
    for header in ("", "Bearer", "Bearer wrong", "Basic !", "Basic OndvcmQ=", b"Basic \xe9"):
        answer = http.request(*route.split(), auth=None, headers={"Authorization": header})
        assert answer.status_code == 401
    if route in OTHER_ROUTES:
        lesser = "heal-label", served.secret.for_label_studio
        assert http.request(*route.split(), auth=lesser).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://ours.test:9090", "Host": "ours.test:9090"}, 200),
    ],
)
def test_only_our_own_page_may_post(http, headers, status):
    assert http.post("/setup", headers=headers).status_code == status


def test_a_wrong_question_is_not_echoed(http):
    answer = http.post("/predict", json={"params": {"password": "hush"}})
    assert (answer.status_code, answer.json()) == (422, {"detail": "body.tasks: Field required"})


def test_uploads_and_watched_files_are_scored(served, http, tmp_path):
    first, second, third, fourth = (samples.cloud(x).tobytes() for x in range(4))
    paths = [http.put("/frames/drive/é 1.bin", content=x).json() for x in (first, first, second)]
    assert [x["path"].split("/")[1] for x in paths] == ["drive", "drive", "drive (2)"]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("zipped.bin", third)
    assert http.put("/frames/a.zip", content=(tmp_path / "a.zip").read_bytes()).status_code == 201
    samples.write(served.workspace.root / "inbox/watched.bin", fourth)

    until(lambda: sum(x["score"] is not None for x in http.get("/state").json()["queue"]) == 4)
    assert sorted(x.name for x in served.workspace.queue()) == ["watched", "zipped", "é 1", "é 1"]
    assert journal(http).count("Set LABEL_STUDIO_URL") == 1


@pytest.mark.parametrize(
    ("name", "content", "status", "cause"),
    [
        ("../out.bin", None, 422, "plain file name"),
        ("..\\out.bin", None, 422, "plain file name"),
        ("/out.bin", None, 422, "plain file name"),
        ("a/b/out.bin", None, 422, "plain file name"),
        ("out\r.bin", None, 422, "plain file name"),
        (f"{'out' * 90}.bin", None, 422, "plain file name"),
        (".out.bin", None, 422, "hidden file"),
        ("out.png", None, 422, "known format"),
        ("out.bin", b"", 422, "out.bin is empty"),
        ("out.zip", b"nonsense", 422, "out.zip is damaged"),
        ("out.bin", bytes(10**6 + 1), 413, "limit is 1,000,000"),
        ("out.bin", [b"of no stated length"], 411, "Content-Length"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_bad_upload_is_refused_with_its_cause(served, http, name, content, status, cause):
    content = samples.cloud(9).tobytes() if content is None else content
    answer = http.put(f"/frames/{quote(name, safe='')}", content=content)
    assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    assert str(served.workspace.root) not in answer.text
    assert not list(served.workspace.root.parent.rglob("*out*"))


def test_an_upload_that_breaks_off_leaves_nothing(served):
    url, root = httpx.URL(served.url), served.workspace.root
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"Host: x\r\nAuthorization: Bearer {served.secret.value}\r\nContent-Length: 9600"
        connection.sendall(f"PUT /frames/half.bin HTTP/1.1\r\n{head}\r\n\r\n".encode())
        connection.sendall(samples.cloud(9).tobytes())
        until(lambda: list(root.rglob("half.bin")))
    until(lambda: not list(root.rglob("half.bin")))


def test_predictions_go_on_through_one_training_and_then_are_the_new_models(served, http):
    task, truth = served.task, served.workspace.labels(served.task.frame)
    question = {"tasks": [{"data": {"key": task.key}}, {"data": {"text": "not ours"}}]}
    ours, foreign = http.post("/predict", json=question).json()["results"]
    drawn = results.from_results(ours["result"], task.boxes, task.view)
    assert (ours["model_version"], foreign["result"]) == ("round-0", [])
    assert abs(truth.geometry[:, :2] - drawn[0].footprint[:2]).sum(1).min() < 0.5

    assert http.post("/webhook", json={"action": "ANNOTATION_CREATED"}).is_success
    assert not http.get("/state").json()["has_cycle"]
    assert http.post("/webhook", json={"action": "START_TRAINING"}).is_success
    until(lambda: (http.get("/state").json()["job"] or {}).get("description") == "Training")
    assert http.post("/cycle").json() == {"is_new": False}
    answer = click(http, task, truth.geometry[0, :2])
    assert (answer["model_version"], len(answer["result"])) == ("round-0", 3)

    until(lambda: "Trained round 1" in journal(http))
    assert http.post("/setup", json={"access_token": "x"}).json() == {"model_version": "round-1"}
    retrained = http.post("/predict", json=question).json()["results"][0]
    assert (retrained["model_version"], retrained["score"] != ours["score"]) == ("round-1", True)


def test_a_killed_job_is_reported_and_the_loop_goes_on(served, http, monkeypatch):
    monkeypatch.setattr(scheduler_process, "_RESTART_AFTER_S", 0)
    (process,) = (x for x in multiprocessing.active_children() if x.name.startswith("Spawn"))
    process.kill()
    until(lambda: "ended with status -9" in journal(http))
    http.put("/frames/after.bin", content=samples.cloud(8).tobytes())
    until(lambda: "after" in [x.name for x in served.workspace.queue()])


def test_what_keeps_it_from_starting_is_named(served, workspace, cli, monkeypatch):
    def start(root, port=0):
        Service(root, Address(port=port), ServeOptions(), Journal(describe, print)).close()

    with pytest.raises(hl.HealLabelError, match="served already"):
        start(served.workspace.root)
    with pytest.raises(hl.HealLabelError, match="already in use"):
        start(workspace.root, httpx.URL(served.url).port)
    assert "--url must" in cli("serve", "--url", "host:9090", status=1).stderr
    monkeypatch.setenv("HEAL_LABEL_SECRET", "")
    with pytest.raises(hl.HealLabelError, match="too easy to guess"):
        start(workspace.root)


def test_a_lasting_problem_is_entered_once():
    book = Journal(describe, print)
    for problems in (["down"], ["down"], ["down", "full"]):
        book.add(Noted(["tried"], problems))
    assert [x.text for x in book.entries] == ["tried", "down", "tried", "tried", "full"]
