"""Workspaces that the releases have stored, each with labels, tasks and a trained model."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import heal_label as hl
from heal_label.workspace import backups
from tests.released.make import described

ARCHIVES = sorted((Path(__file__).parents[2] / "released").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda x: x.name)
def answers(request, tmp_path):
    """What its own release said of it. The workspace is unpacked, and not opened yet."""
    shutil.unpack_archive(request.param, tmp_path)
    return json.loads(request.param.with_suffix("").with_suffix(".json").read_text())


def rows_of(path):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        tables = "frames", "revisions", "tasks", "decisions", "models", "scores", "detections"
        return {x: list(map(dict, db.execute(f"SELECT * FROM {x}"))) for x in tables}


def holds(now, before):
    """All that was there before. A later release may have added fields."""
    if isinstance(before, dict):
        return all(holds(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(now) == len(before) and all(map(holds, now, before, strict=True))
    return now == before


def test_it_opens_whole_and_is_backed_up_first(answers, tmp_path):
    root, evaluation = tmp_path / "workspace", answers.pop("evaluation")
    (root / "label-studio").mkdir(mode=0o755)
    before = rows_of(root / "heal-label.db")
    assert all(before.values())

    workspace = hl.Workspace.open(root)
    assert holds(described(workspace), answers)
    assert holds(rows_of(root / "heal-label.db"), before)
    precision = workspace.evaluate()["Car"]["bev"]["0.25"]
    assert 0 < precision == pytest.approx(evaluation["Car"]["bev"]["0.25"], abs=1)
    assert (root / "label-studio").stat().st_mode & 0o777 == 0o700

    origins = [x["origin"] for x in rows_of(root / "heal-label.db")["revisions"]]
    assert origins == ["import", "import", "annotator", "annotator", "reviewer"]

    (backup,) = backups.newest_first(root)
    assert rows_of(backup) == before
    hl.Workspace.restore(root, backup)
    assert holds(described(hl.Workspace.open(root)), answers)


def test_a_class_that_was_renamed_by_hand_is_noticed_but_one_taken_out_is_let_be(answers, tmp_path):
    settings = tmp_path / "workspace" / "heal-label.toml"
    text = settings.read_text()
    settings.write_text(text.replace('["Car", ', '["Vehicle", '))
    with pytest.raises(hl.HealLabelError, match="rename-class Car Vehicle"):
        hl.Workspace.open(settings.parent)
    settings.write_text(text.replace('["Car", ', "["))
    assert "Car" in hl.Workspace.open(settings.parent).labels("000000").labels


def test_the_work_goes_on(answers, tmp_path, studio):
    workspace = hl.Workspace.open(tmp_path / "workspace")
    assert workspace.export(tmp_path / "out").frames == answers["status"]["frames"]["labelled"]
    assert workspace.train(epochs=1).round == 2
    assert workspace.push(2, new_project=True).pushed == 2
    assert workspace.report().is_file()
