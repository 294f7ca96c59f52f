"""The link between a workspace and its project in the annotation tool."""

import uuid

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool, ProjectGoneError
from heal_label.loop.pull import pull
from heal_label.loop.reports import Pulled
from heal_label.workspace import tasks
from heal_label.workspace.overview import PROJECT_FACT
from heal_label.workspace.store import Store

_TOKEN_FACT, _CLASSES_FACT, _PAGE_FACT = "project_token", "project_classes", "project_page"
_PAGE_VERSION = 2
"""Raise it when tasks need something new of their page, so that older projects get that."""


def exists(store: Store) -> bool:
    return store.fact(PROJECT_FACT) is not None


def open_existing(store: Store, tool: AnnotationTool) -> str:
    return tool.open_project(store.fact(PROJECT_FACT))


def open_for_push(store: Store, tool: AnnotationTool, start_anew: bool) -> str:
    """Create the project if need be, with the workspace's classes. Returns its address."""
    if start_anew or not exists(store):
        _create(store, tool)
    address = open_existing(store, tool)
    # A class is never taken away, since annotations and frozen boxes may still use it.
    classes = list(dict.fromkeys([*store.fact(_CLASSES_FACT), *store.settings.classes]))
    if (classes, _PAGE_VERSION) != (store.fact(_CLASSES_FACT), store.fact(_PAGE_FACT)):
        tool.set_classes(classes)
        with store.db:
            store.set_fact(_CLASSES_FACT, classes)
            store.set_fact(_PAGE_FACT, _PAGE_VERSION)
    return address


def take_last_labels(store: Store, tool: AnnotationTool) -> Pulled | None:
    """Before a project is left: all that is finished in it, unless it is gone."""
    if not exists(store):
        return None
    try:
        open_existing(store, tool)
    except ProjectGoneError:
        return None
    pulled = pull(store, tool, is_thorough=True)
    if pulled.problems:
        raise HealLabelError(f"Leaving the project now would lose a label. {pulled.problems[0]}")
    return pulled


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
        store.set_fact(_PAGE_FACT, _PAGE_VERSION)
        store.set_fact(_TOKEN_FACT, None)
