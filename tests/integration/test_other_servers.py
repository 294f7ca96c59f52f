"""A real Label Studio, set up as other people's are: small pages, and imports as in Enterprise."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

import heal_label as hl
from heal_label.integrations.label_studio import launcher, retries, server
from heal_label.integrations.label_studio.client import Client
from tests.support import faults, samples
from tests.support.annotating import annotator_for, as_served, queued

pytestmark = pytest.mark.xdist_group("other server")

# Community has Enterprise's way of importing in its source, behind this setting.
LAUNCHER = f"""import runpy
from django.conf import settings
from django.core.signals import request_started
request_started.connect(lambda **_: setattr(settings, "VERSION_EDITION", "Enterprise"), weak=False)
runpy.run_path({launcher.__file__!r}, run_name="__main__")
"""


@pytest.fixture(scope="module")
def other_server(tmp_path_factory):
    folder, usual = tmp_path_factory.mktemp("other"), server._environment
    changes = {"TASK_API_PAGE_SIZE_MAX": "2"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "__file__", str(samples.write(folder / "launch.py", LAUNCHER)))
        patch.setattr(server, "_environment", lambda *arguments: usual(*arguments) | changes)
        running = faults.Studio(folder)
    with running:
        yield running.login


@pytest.fixture
def proxy(other_server, workspace, scenes, monkeypatch):
    workspace.add(scenes)
    with faults.Proxy(other_server.port) as proxy:
        monkeypatch.setenv("LABEL_STUDIO_URL", proxy.url)
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", other_server.token)
        yield proxy


@pytest.fixture
def studio(other_server):
    return Client(other_server.url, other_server.token)


def test_imports_in_the_background_and_listings_in_small_pages(proxy, studio, workspace):
    assert workspace.push(5).pushed == 5
    assert sum("/imports/" in x for x in proxy.requests) >= 2  # the pictures, then the tasks
    assert (workspace.pull().deleted, len(queued(workspace))) == (0, 5)
    annotator, expected = annotator_for(studio, workspace), [x.task_id for x in queued(workspace)]
    assert [x["id"] for x in annotator.tasks() if annotator.submit(x, as_served(x))] == expected
    assert workspace.pull().labels == 5


def test_a_task_that_no_listing_shows_is_not_taken_for_deleted(
    proxy, studio, workspace, monkeypatch
):
    workspace.push(3)
    studio.request("DELETE", f"api/tasks/{queued(workspace)[0].task_id}").raise_for_status()
    monkeypatch.setattr(Client, "_pages", lambda *_: iter([(0, [])]))
    assert (workspace.pull().deleted, len(queued(workspace))) == (1, 2)


def test_an_import_that_fails_in_the_background(proxy, workspace):
    failed = b'{"status": "failed", "error": "The quota is used up."}'
    proxy.set_fault(lambda relay: relay.answer(200, "application/json", failed), "/imports/")
    with pytest.raises(hl.HealLabelError, match="The quota is used up"):
        workspace.push(2)
    assert workspace.push(2).waiting == 2


def limited(retry_after):
    def fault(relay):
        relay.wfile.write(f"HTTP/1.0 429 -\r\nRetry-After: {retry_after()}\r\n\r\n".encode())

    return fault


@pytest.mark.parametrize(
    "retry_after", [lambda: 2, lambda: formatdate(time.time() + 3, usegmt=True)], ids=["s", "date"]
)
def test_a_rate_limit_is_waited_out(proxy, studio, workspace, monkeypatch, retry_after):
    pauses_s = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(**vars(time) | {"sleep": pauses_s.append}))
    proxy.set_fault(limited(retry_after), faults.IMPORT, times=2)
    assert workspace.push(2).pushed == 2
    assert pauses_s == pytest.approx([2.25, 2.25], abs=0.8)
    assert len(list(studio.all_tasks(workspace.status().project_id, "id"))) == 2


def test_a_rate_limit_of_an_hour_is_named(proxy, workspace):
    proxy.set_fault(limited(lambda: 3600), "whoami")
    with pytest.raises(hl.HealLabelError, match="no more requests for now"):
        workspace.push(2)
