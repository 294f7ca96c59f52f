"""What reviewers want of the next `push`."""

from dataclasses import dataclass
from enum import StrEnum

from heal_label.workspace.store import Store


class Kind(StrEnum):
    FIRST = "first"
    NEVER = "never"
    BACK = "back"


@dataclass(frozen=True)
class Decision:
    kind: Kind
    note: str
    task: str | None
    """The key of the task that has taken a frame back to the annotators."""


def standing(store: Store) -> dict[str, Decision]:
    """By frame, oldest first. One lapses when its frame gets another label."""
    return _where(store, "TRUE")


def of_frame(store: Store, frame_id: str) -> Decision | None:
    return _where(store, "frame = ?", frame_id).get(frame_id)


def save(store: Store, frame_id: str, kind: Kind, note: str) -> None:
    store._db.execute(
        "REPLACE INTO decisions VALUES "
        "(:frame, :kind, :note, (SELECT revision FROM labels WHERE frame = :frame), NULL)",
        {"frame": frame_id, "kind": kind, "note": note},
    )


def forget(store: Store, frame_id: str) -> None:
    store._db.execute("DELETE FROM decisions WHERE frame = ?", [frame_id])


def set_task(store: Store, frame_id: str, note: str, key: str) -> None:
    """Unless the note has been changed since the task was made."""
    query = "UPDATE decisions SET task = ? WHERE frame = ? AND note = ?"
    store._db.execute(query, [key, frame_id, note])


def _where(store: Store, condition: str, *parameters: object) -> dict[str, Decision]:
    rows = store._db.execute(f"SELECT * FROM standing_decisions WHERE {condition}", parameters)
    return {x["frame"]: Decision(Kind(x["kind"]), x["note"], x["task"]) for x in rows}
