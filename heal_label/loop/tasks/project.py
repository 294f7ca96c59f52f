"""The link between a workspace and its project in the annotation tool."""

import json
import uuid

from heal_label.errors import HealLabelError
from heal_label.formats.files import parsing
from heal_label.loop.annotation_tool import AnnotationTool, Project, ProjectGoneError
from heal_label.loop.reports import Pulled
from heal_label.loop.tasks.pull import pull
from heal_label.workspace.records import tasks
from heal_label.workspace.store import PROJECT_LINK, Store

_PAGE_VERSION = 3
"""Raise it when tasks need something new of their page, so that older projects get that."""


def exists(store: Store) -> bool:
    return (_linked(store) or store.state.project) is not None


def open_existing(store: Store, tool: AnnotationTool) -> str:
    project = store.state.project or _linked(store)
    assert project is not None, "callers know that it exists"
    return tool.open_project(project)


def follow_link(store: Store, tool: AnnotationTool, report: Pulled) -> None:
    """A file names the project too, since a restored database may be older than the project."""
    known, linked = store.state.project, _linked(store)
    if linked and linked != known:
        take_last_labels(store, tool, report)
        _move_to(store, linked)
    elif known and not linked:
        _link(store, known)


def open_for_push(store: Store, tool: AnnotationTool, start_anew: bool) -> str:
    """Create the project if need be, with the workspace's classes. Returns its address."""
    if start_anew or not exists(store):
        _create(store, tool)
    address = open_existing(store, tool)
    if store.state.project_page != _page(store):
        tool.set_classes(store.settings.classes, store.renamed_classes())
        with store.transaction():
            store.state.project_page = _page(store)
    return address


def take_last_labels(store: Store, tool: AnnotationTool, report: Pulled) -> None:
    """Before a project is left: all that is finished in it, unless it is gone."""
    if not store.state.project:
        return
    try:
        open_existing(store, tool)
    except ProjectGoneError:
        return
    if problems := pull(store, tool, report, is_thorough=True).problems:
        raise HealLabelError(f"Leaving the project now would lose a label. {problems[0]}")


def _create(store: Store, tool: AnnotationTool) -> None:
    # Stored first, so that a retry finds the project of a request whose answer was lost.
    token = store.state.project_token or uuid.uuid4().hex
    with store.transaction():
        store.state.project_token = token
    project = tool.create_project(f"heal-label: {store.root.name}", token, store.settings.classes)
    _link(store, project)
    _move_to(store, project)


def _move_to(store: Store, project: Project) -> None:
    with store.transaction():
        tasks.forget_project(store)
        store.state.project = project
        store.state.project_page = None
        store.state.project_token = None


def _page(store: Store) -> list[object]:
    """All that the project's labelling page is made from."""
    return [_PAGE_VERSION, *store.settings.classes]


def _link(store: Store, project: Project) -> None:
    with store.new_file(PROJECT_LINK) as file:
        file.write_text(json.dumps(project), "utf-8")


def _linked(store: Store) -> Project | None:
    if not (path := store.root / PROJECT_LINK).exists():
        return None
    with parsing(path, "the link to a project"):
        return dict(json.loads(path.read_bytes()))
