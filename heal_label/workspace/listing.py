"""The frames in the order in which a reviewer goes through them."""

from dataclasses import dataclass

from heal_label.workspace.records.score_versions import current_scorer
from heal_label.workspace.store import Store

LABELLED = "labelled", "partial"
STATES = "pool", "queued", *LABELLED, "excluded", "skipped", "missing"

# That of its last task, or else of the model that scored it.
_ROUND = """COALESCE(
    (SELECT MAX(round) FROM tasks WHERE tasks.frame = frames.id),
    (SELECT round FROM scorers JOIN models ON models.id = model WHERE scorers.id = scores.scorer)
)"""
_HAS_CLASS = """:label IN (SELECT value FROM json_each(COALESCE(
    (SELECT json_extract(boxes, '$.labels') FROM revisions
        WHERE id = (SELECT revision FROM labels WHERE labels.frame = frames.id)),
    scores.classes
)))"""


@dataclass(frozen=True)
class Filters:
    """What is None lets every frame through."""

    state: str | None = None
    label: str | None = None
    """A class that the frame's label has, or without a label, its detections."""
    cause: str | None = None
    round: int | None = None


@dataclass(frozen=True)
class Row:
    frame: str
    name: str
    state: str
    value: float | None
    """Its score, or in an audit the chance of a mistake."""
    cause: str | None
    decision: str | None


class Listing:
    """The order is fixed when it is made, so that working on a frame never moves it.

    It is kept by SQLite, and only the rows on screen come to Python. A store has one at a time.
    """

    def __init__(self, store: Store, filters: Filters, is_audit: bool = False) -> None:
        self._store, self._source = store, "audits" if is_audit else "scores"
        self._value = "suspicion" if is_audit else "value"
        conditions = {
            "frames.state = :state": filters.state,
            f"{self._source}.cause = :cause": filters.cause,
            f"{_ROUND} = :round": filters.round,
            _HAS_CLASS: filters.label,
        }
        wanted = [text for text, value in conditions.items() if value is not None]
        if is_audit:
            audited = f"JOIN audits ON audits.frame = frames.id AND frames.state IN {LABELLED}"
            order = "(SELECT is_reviewed FROM revisions WHERE id = audits.revision), suspicion DESC"
        else:
            audited = ""
            order = """
                frames.id NOT IN (SELECT frame FROM standing_decisions WHERE kind != 'never'),
                frames.state NOT IN ('pool', 'queued'), scorer IS NOT :scorer, value DESC"""
        with store._db:
            store._db.execute("DROP TABLE IF EXISTS temp.listed")
            store._db.execute(
                f"""CREATE TEMP TABLE listed AS SELECT frames.id FROM frame_states frames {audited}
                LEFT JOIN scores ON scores.frame = frames.id
                WHERE {" AND ".join(["TRUE", *wanted])} ORDER BY {order}, sequence, position""",
                vars(filters) | {"scorer": current_scorer(store)},
            )
        self._length: int = store._db.execute("SELECT COUNT(*) FROM listed").fetchone()[0]

    def __len__(self) -> int:
        return self._length

    def rows(self, start: int, stop: int) -> list[Row]:
        """As the frames are now."""
        rows = self._store._db.execute(
            f"""SELECT listed.id, COALESCE(name, listed.id), COALESCE(state, 'missing'),
                {self._value}, cause,
                (SELECT kind FROM standing_decisions WHERE standing_decisions.frame = listed.id)
            FROM listed LEFT JOIN frame_states frames ON frames.id = listed.id
            LEFT JOIN {self._source} ON frame = listed.id
            WHERE listed.rowid > ? AND listed.rowid <= ? ORDER BY listed.rowid""",
            [start, stop],
        )
        return [Row(*row) for row in rows]

    def index_of(self, frame_id: str) -> int | None:
        query = "SELECT rowid - 1 FROM listed WHERE id = ?"
        row = self._store._db.execute(query, [frame_id]).fetchone()
        return None if row is None else int(row[0])
