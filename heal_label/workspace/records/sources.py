"""Each source's scale of intensity, and its mount."""

import json
from dataclasses import dataclass

from heal_label.workspace.store import Store


@dataclass(frozen=True)
class Source:
    name: str
    intensity_range: tuple[float, float]
    is_inferred: bool
    mount: tuple[float, ...]


def find(store: Store, name: str) -> Source | None:
    row = store._db.execute("SELECT * FROM sources WHERE name = ?", [name]).fetchone()
    if row is None:
        return None
    mount = tuple(json.loads(row["mount"]))
    return Source(name, (row["darkest"], row["brightest"]), bool(row["is_inferred"]), mount)


def names(store: Store) -> list[str]:
    """Of those that have frames."""
    return [x for (x,) in store._db.execute("SELECT DISTINCT source FROM frames ORDER BY 1")]


def intensity_range(store: Store, name: str) -> tuple[float, float]:
    source = find(store, name)
    assert source is not None, "every frame has its source"
    return source.intensity_range


def save(store: Store, source: Source) -> None:
    store._db.execute(
        """INSERT INTO sources VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
        darkest = excluded.darkest, brightest = excluded.brightest,
        is_inferred = excluded.is_inferred, mount = excluded.mount""",
        [source.name, *source.intensity_range, source.is_inferred, json.dumps(source.mount)],
    )
