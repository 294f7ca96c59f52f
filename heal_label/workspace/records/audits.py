"""The likeliest mistake in each label."""

from heal_label.workspace.records.score_versions import current_scorer
from heal_label.workspace.store import Store


def due(store: Store) -> list[str]:
    """The frames whose label or scorer has changed since their audit."""
    rows = store._db.execute(
        """SELECT labels.frame FROM labels LEFT JOIN audits USING (frame, revision)
        WHERE suspicion IS NULL OR scorer IS NOT ?""",
        [current_scorer(store)],
    )
    return [frame for (frame,) in rows]


def save(store: Store, frame_id: str, revision: int, suspicion: float, cause: str | None) -> None:
    row = [frame_id, revision, current_scorer(store), suspicion, cause]
    store._db.execute("REPLACE INTO audits VALUES (?, ?, ?, ?, ?)", row)
