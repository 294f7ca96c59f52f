"""Where a workspace stands, and what to do next."""

from dataclasses import dataclass

from heal_label.workspace import overview
from heal_label.workspace.overview import NextStep, Overview
from heal_label.workspace.store import Store

_ADVICE = {
    NextStep.TRAIN: "Learn from the new labels: heal-label cycle",
    NextStep.ADD: "Add frames to choose from: heal-label add PATH",
    NextStep.SCORE: "Score the frames with the current model: heal-label score",
    NextStep.PUSH: "Send the most useful frames to Label Studio: heal-label push",
    NextStep.LABEL: "Label the waiting tasks in Label Studio, then: heal-label cycle",
}


@dataclass(frozen=True)
class Status(Overview):
    next: str


def status(store: Store) -> Status:
    now = overview.of(store)
    return Status(**vars(now), next=_ADVICE[overview.next_step(store, now)])
