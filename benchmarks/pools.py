"""A large scored pool, made in seconds: a few real frames, and many rows that repeat theirs."""

import random

from heal_label.workspace.store import Store


def inflate(workspace, size):
    """The copies have no file of their own, and rank below the real frames."""
    store, chance = Store.open(workspace.root), random.Random(0)
    real = [
        id_
        for (id_,) in store._db.execute("SELECT frame FROM scores EXCEPT SELECT frame FROM labels")
    ]
    copies = [
        {"id": f"{chance.getrandbits(128):032x}", "of": real[i % len(real)], "i": i}
        for i in range(size - len(real))
    ]
    changes = {
        "frames": {
            "id": ":id",
            "name": ":i",
            "sequence": "'drive ' || (:i / 1000)",
            "position": ":i",
        },
        "scores": {"frame": ":id", "value": "ABS(RANDOM() % 1000000) / 1e9"},
        **{x: {"frame": ":id"} for x in ("detections", "evidence", "signatures")},
    }
    with store.transaction():
        for table, changed in changes.items():
            names = [x["name"] for x in store._db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(x, x) for x in names)
            query = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {names[0]} = :of"
            store._db.executemany(query, copies)
