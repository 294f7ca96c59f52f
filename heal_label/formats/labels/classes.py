"""From the class names in a file to those of the workspace."""

from collections.abc import Mapping, Sequence

from heal_label.formats.files import folded


class ClassNames:
    """Letter case does not count, and neither does `_` for a space, as text formats need one."""

    def __init__(self, known: Sequence[str], mapping: Mapping[str, str]) -> None:
        self._spellings = {_key(name): name for name in known}
        self._mapping = {_key(name): target for name, target in mapping.items()}

    def __call__(self, name: str) -> str:
        """A name that is not known is spelt as it was the first time."""
        name = self._mapping.get(_key(name), name)
        return self._spellings.setdefault(_key(name), name)


def _key(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split())
