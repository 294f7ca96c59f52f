"""What scores and ranks the frames now, and so which stored scores are current."""

from heal_label.workspace.store import Store


def can_score(store: Store) -> bool:
    return bool(store.state.imported_detections) or scorer_key(store)[0] is not None


def scorer_key(store: Store) -> tuple[int | None, str]:
    """All that decides a frame's score: the model, if it is ours, and the rest."""
    if elsewhere := store.state.imported_detections:
        return None, f"{store.settings.scoring_method} {elsewhere['token']}"
    (model_id,) = store._db.execute("SELECT MAX(id) FROM models WHERE is_current").fetchone()
    return model_id, store.settings.scoring_method


def current_scorer(store: Store) -> int | None:
    """None until the current model has scored something under the current settings."""
    query = "SELECT id FROM scorers WHERE model IS ? AND method = ?"
    row = store._db.execute(query, scorer_key(store)).fetchone()
    return None if row is None else int(row["id"])


def strategy_name(store: Store) -> str:
    """The one whose turn it is."""
    query = "SELECT COUNT(*) FROM labels JOIN frames ON id = frame WHERE split = 'train'"
    return store.settings.selection.strategy_at(store._db.execute(query).fetchone()[0])


def ranking_key(store: Store) -> str | None:
    scorer, cascade = current_scorer(store), store.settings.scoring.cascade
    return None if scorer is None else f"{scorer} {strategy_name(store)} {cascade}"


def needs_scoring(store: Store) -> bool:
    key = ranking_key(store)
    return key is None or store.state.scored_by != key


def register_scorer(store: Store) -> int:
    if current_scorer(store) is None:
        with store._db:
            store._db.execute(
                "INSERT INTO scorers (model, method) VALUES (?, ?)", scorer_key(store)
            )
    scorer = current_scorer(store)
    assert scorer is not None
    return scorer
