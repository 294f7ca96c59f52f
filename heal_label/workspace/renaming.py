"""Giving a class a new name, wherever the database and the settings have it."""

import json
from collections.abc import Callable
from typing import Any

import tomlkit

from heal_label.errors import HealLabelError
from heal_label.formats.text import read_text
from heal_label.workspace import backups, classes
from heal_label.workspace.settings import FILE_NAME, OWN_BACKEND, Settings
from heal_label.workspace.store import Store


def rename_class(store: Store, old: str, new: str) -> int:
    """Returns how many labelled boxes have the new name.

    The settings may have that name already. After a kill, the same call finishes the work.
    """
    _require_renamable(store, old, new)
    text = _settings_text(read_text(store.root / FILE_NAME), old, new)
    settings = Settings.parse(text, "the new name")
    backups.make(store._db, store.root, backups.Occasion.RENAME)
    with store.transaction():
        _rewrite_records(store, _Renaming(old, new), settings)
        classes.record_rename(store._db, old, new)
    with store.new_file(FILE_NAME) as file:
        file.write_text(text, "utf-8", newline="")
    store.settings = settings
    backups.make(store._db, store.root, backups.Occasion.LABELS)  # or `restore` would undo it
    return classes.box_count(store._db, new)


def _require_renamable(store: Store, old: str, new: str) -> None:
    listed, renamed = store.settings.classes, store.renamed_classes()
    if store.settings.backend != OWN_BACKEND:
        raise HealLabelError("With OpenPCDet, the classes must keep the names of its YAML.")
    if old not in {*listed, *classes.accepted(store._db)} and not classes.box_count(store._db, old):
        raise HealLabelError(f"There is no class {old}. The classes are {', '.join(listed)}.")
    others = {*classes.accepted(store._db), *store.settings.ignored_classes}
    is_taken = new in others or classes.box_count(store._db, new) or {old, new} <= {*listed}
    if is_taken and (renamed.get(old) != new or {old, new} <= {*listed}):
        raise HealLabelError(
            f"There is a class {new} already, and a rename does not merge two. Choose another name."
        )
    if renamed.get(new, old) != old or renamed.get(old, new) != new:
        former = new if renamed.get(new, old) != old else old
        raise HealLabelError(
            f"{former} is a former name of {renamed[former]}, which older tasks still use. Choose "
            "another name."
        )


def _settings_text(text: str, old: str, new: str) -> str:
    """With its comments. Label files that have the old name will be read with the new one."""
    document: Any = tomlkit.parse(text)
    for names in (document["classes"], document.get("ignored_classes", [])):
        if old in names:
            names[names.index(old)] = new
    section = document.setdefault("input", tomlkit.table())
    class_map = section.setdefault("class_map", tomlkit.inline_table())
    class_map.update({x: new for x, target in class_map.items() if target == old} | {old: new})
    if class_map.get(new) == new:  # it has been given its first name back
        del class_map[new]
    return tomlkit.dumps(document)


class _Renaming:
    """For each kind of JSON value that holds class names: the same value with the new name."""

    def __init__(self, old: str, new: str) -> None:
        self.old, self.new = old, new

    def name(self, name: str) -> str:
        return self.new if name == self.old else name

    def names(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(map(self.name, names)))

    def boxes(self, boxes: dict[str, Any]) -> dict[str, Any]:
        return boxes and boxes | {"labels": list(map(self.name, boxes["labels"]))}

    def keys[Value](self, by_class: dict[str, Value]) -> dict[str, Value]:
        return {self.name(name): value for name, value in by_class.items()}

    def metrics(self, metrics: dict[str, Any]) -> dict[str, Any]:
        return metrics | {"average_precisions": self.keys(metrics["average_precisions"])}


def _rewrite_records(store: Store, renaming: _Renaming, settings: Settings) -> None:
    columns: dict[str, Callable[[Any], Any]] = {
        "revisions.boxes": renaming.boxes,
        "revisions.rejected": renaming.boxes,
        "revisions.classes": renaming.names,
        "tasks.boxes": renaming.boxes,
        "tasks.classes": renaming.names,
        "detections.first_view": renaming.boxes,
        "detections.second_view": renaming.boxes,
        "scores.classes": renaming.names,
        "models.metrics": renaming.metrics,
    }
    for place, rewrite in columns.items():
        table, column = place.split(".")
        store._db.create_function("rewritten", 1, lambda x, f=rewrite: json.dumps(f(json.loads(x))))
        query = f"UPDATE {table} SET {column} = rewritten({column}) WHERE {column} IS NOT NULL"
        store._db.execute(query)

    state = store.state
    state.untrained_classes = renaming.names(state.untrained_classes)
    if thresholds := state.thresholds:
        state.thresholds = thresholds | {"least": renaming.keys(thresholds["least"])}
    if files := state.imported_detections:
        class_map = {key: renaming.name(value) for key, value in files["class_map"].items()}
        state.imported_detections = files | {"class_map": class_map | {renaming.old: renaming.new}}

    # So that the scores stay current.
    before = [renaming.old if x == renaming.new else x for x in settings.classes]
    store._db.execute(
        "UPDATE OR IGNORE scorers SET method = replace(method, ?, ?)",
        [json.dumps(before), json.dumps(settings.classes)],
    )
