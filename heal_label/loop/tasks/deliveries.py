"""Tasks whose push ended before it heard whether they had arrived."""

import time
from collections.abc import Collection

from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.workspace.records import tasks
from heal_label.workspace.records.tasks import State
from heal_label.workspace.store import Store

_PATIENCE_S, _PAUSE_S = 10, 0.5


def await_arrivals(store: Store, tool: AnnotationTool) -> None:
    """The tool may still be at work on them. After a while, their frames are free to go again."""
    deadline = time.monotonic() + _PATIENCE_S
    while _on_their_way(store) and time.monotonic() < deadline:
        recognise_arrivals(store, tool, tool.stamps({}))
        time.sleep(_PAUSE_S if _on_their_way(store) else 0)
    with store.transaction():
        for key in _on_their_way(store):
            tasks.set_state(store, key, State.GONE)


def recognise_arrivals(store: Store, tool: AnnotationTool, remote_ids: Collection[int]) -> None:
    """One that arrives after its frame was sent again is withdrawn, unless it holds work."""
    standings = tasks.standings(store)
    unconfirmed = {x.key: x.frame for x in standings if x.remote_id is None}
    if not unconfirmed:
        return
    strangers = set(remote_ids) - {x.remote_id for x in standings}
    served = {x.frame for x in standings if x.remote_id is not None and x.state is not State.GONE}
    for remote_id, key in tool.keys(strangers).items():
        frame = unconfirmed.pop(key, None)
        if frame and not (frame in served and tool.withdraw(remote_id)):
            served.add(frame)
            with store.transaction():
                tasks.set_arrived(store, key, remote_id)


def _on_their_way(store: Store) -> list[str]:
    return [x.key for x in tasks.standings(store) if x.state is State.SENDING]
