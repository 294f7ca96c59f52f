"""Doing again only what is out of date."""


class Changes:
    def __init__(self) -> None:
        self._last: dict[str, tuple[object, ...]] = {}

    def __call__(self, name: str, *inputs: object) -> bool:
        """Whether the inputs differ from those of the last call with this name."""
        is_new, self._last[name] = self._last.get(name) != inputs, inputs
        return is_new
