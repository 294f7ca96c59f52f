"""A workspace with another's training frames as its pool, and none of its labels."""

import shutil
from contextlib import closing
from pathlib import Path

from heal_label.workspace import copying
from heal_label.workspace.records import models
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import Store


def make(source: Store, folder: Path, settings: Settings) -> Store:
    """It gets only the first model, since later ones have seen the labels."""
    if not folder.exists():
        staging = _staged(folder)
        with closing(Store(staging, settings)) as store:
            copying.fill_with_pool(store, source)
        _copy_first_model(source, staging)
        staging.rename(folder)
    return _opened(source, folder, settings)


def copy(source: Store, original: Store, folder: Path, settings: Settings) -> Store:
    """With the scores that it has so far."""
    if not folder.exists():
        staging = _staged(folder)
        copying.copy_database(original, staging)
        _copy_first_model(original, staging)
        staging.rename(folder)
    return _opened(source, folder, settings)


def _staged(folder: Path) -> Path:
    staging = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    return staging


def _copy_first_model(original: Store, folder: Path) -> None:
    if first := models.first(original):
        (folder / first.path).parent.mkdir()
        shutil.copyfile(original.root / first.path, folder / first.path)


def _opened(source: Store, folder: Path, settings: Settings) -> Store:
    store = Store(folder, settings)
    store.copies = source.copies
    return store
