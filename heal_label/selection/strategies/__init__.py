"""The ways to choose frames, and finding one by its name."""

from heal_label.errors import HealLabelError
from heal_label.selection.strategies.base import Strategy
from heal_label.selection.strategies.coreset import Coreset
from heal_label.selection.strategies.crb import Crb
from heal_label.selection.strategies.heal_plus import HealPlus
from heal_label.selection.strategies.kecor import Kecor
from heal_label.selection.strategies.simple import Entropy, Heal, McDropout, Random

__all__ = ["BUILT_IN", "Strategy", "named"]

ENTRY_POINTS = "heal_label.strategies"
BUILT_IN: dict[str, type[Strategy]] = {
    "random": Random,
    "entropy": Entropy,
    "mc-dropout": McDropout,
    "coreset": Coreset,
    "crb": Crb,
    "kecor": Kecor,
    "heal": Heal,
    "heal+": HealPlus,
}


def named(name: str) -> Strategy:
    if name in BUILT_IN:
        return BUILT_IN[name]()
    from importlib.metadata import entry_points

    others = {x.name.casefold(): x for x in entry_points(group=ENTRY_POINTS)}
    if name not in others:
        known = ", ".join([*BUILT_IN, *sorted(others)])
        raise HealLabelError(f"There is no strategy {name!r}. Name one of: {known}.")
    strategy: Strategy = others[name].load()()
    return strategy
