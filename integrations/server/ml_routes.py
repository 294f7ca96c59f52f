"""The routes by which Label Studio calls an ML backend."""

import uuid
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, FiniteFloat

from heal_label.integrations.label_studio import results
from heal_label.loop.tasks.suggestions import Suggester
from heal_label.workspace.records import models, tasks
from heal_label.workspace.store import Store

PATHS = "/setup", "/versions", "/predict", "/webhook", "/train"


class _Spot(BaseModel):
    x: FiniteFloat = 0
    y: FiniteFloat = 0


class _Region(BaseModel):
    from_name: str
    value: _Spot


class _Context(BaseModel):
    result: list[_Region] = []

    @property
    def last_click(self) -> _Spot | None:
        """Any others are left on the picture from earlier questions."""
        return next((x.value for x in reversed(self.result) if x.from_name == "click"), None)


class _Parameters(BaseModel):
    context: _Context | None = None


class _Task(BaseModel):
    data: dict[str, Any]


class _Question(BaseModel):
    tasks: list[_Task]
    params: _Parameters = _Parameters()


class _Event(BaseModel):
    action: str


def routes(
    root: Path, suggester: Suggester, model_thread: Executor, ask_for_cycle: Callable[[], object]
) -> APIRouter:
    router = APIRouter()

    def prediction(key: str, context: _Context | None) -> dict[str, Any]:
        store = Store.open(root)
        answer = {"model_version": _version(store), "result": [], "score": 0.0}
        if (task := tasks.find(store, key)) is None:  # it is not one of ours
            return answer
        if context is None:
            boxes = suggester.for_all_of(store, task)
        elif click := context.last_click:
            xy_m = results.spot_m(click.x, click.y, task.view)
            boxes = suggester.at_click(store, task.frame, task.classes, xy_m)
        else:
            return answer
        found = results.to_suggestions(boxes, task.view, uuid.uuid4().hex[:8])
        return answer | {"result": found, "score": boxes.scores.mean() if len(boxes) else 0.0}

    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    def setup() -> dict[str, str]:
        # The body has the project owner's token. We have no use for it, and leave it unread.
        return {"model_version": _version(Store.open(root))}

    @router.get("/versions")
    def versions() -> dict[str, list[str]]:
        return {"versions": [_version(Store.open(root))]}

    @router.post("/predict")
    def predict(question: _Question) -> dict[str, Any]:
        # One by one, so that a click need not wait for a whole batch.
        keys, context = (str(x.data.get("key")) for x in question.tasks), question.params.context
        return {"results": [model_thread.submit(prediction, x, context).result() for x in keys]}

    @router.post("/webhook")
    def webhook(event: _Event) -> dict[str, str]:
        return train() if event.action == "START_TRAINING" else {}

    @router.post("/train")
    def train() -> dict[str, str]:
        """Start Training comes here from a server whose feature flag for the webhook is off."""
        ask_for_cycle()
        return {}

    return router


def _version(store: Store) -> str:
    model = models.current(store)
    return f"round-{model.round}" if model else "no-model"
