"""The link between a workspace and its project in the annotation tool."""

import uuid

from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.workspace import tasks
from heal_label.workspace.overview import PROJECT_FACT
from heal_label.workspace.store import Store

_TOKEN_FACT, _CLASSES_FACT = "project_token", "project_classes"


def exists(store: Store) -> bool:
    return store.fact(PROJECT_FACT) is not None


def open_existing(store: Store, tool: AnnotationTool) -> str:
    return tool.open_project(store.fact(PROJECT_FACT))


def open_for_push(store: Store, tool: AnnotationTool, start_anew: bool) -> str:
    """Create the project if need be, with the workspace's classes. Returns its address."""
    if start_anew or not exists(store):
        _create(store, tool)
    address = open_existing(store, tool)
    if store.fact(_CLASSES_FACT) != list(store.settings.classes):
        tool.set_classes(store.settings.classes)
        with store.db:
            store.set_fact(_CLASSES_FACT, store.settings.classes)
    return address


def _create(store: Store, tool: AnnotationTool) -> None:
    # Stored first, so that a retry finds the project of a request whose answer was lost.
    token = store.fact(_TOKEN_FACT) or uuid.uuid4().hex
    with store.db:
        store.set_fact(_TOKEN_FACT, token)
    project = tool.create_project(f"heal-label: {store.root.name}", token, store.settings.classes)
    with store.db:
        tasks.forget_project(store)
        store.set_fact(PROJECT_FACT, project)
        store.set_fact(_CLASSES_FACT, store.settings.classes)
        store.set_fact(_TOKEN_FACT, None)
