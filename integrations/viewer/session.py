"""A reviewer's way through the frames."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.integrations.viewer.editing import Editor
from heal_label.integrations.viewer.loader import Loader
from heal_label.loop.labels import reviewing
from heal_label.loop.labels.reviewing import Act
from heal_label.loop.reports import Pulled
from heal_label.review.case import Case
from heal_label.review.mistakes import Finding
from heal_label.selection.questions import rejected, untouched
from heal_label.workspace.listing import Filters, Listing
from heal_label.workspace.records import decisions, frames, labels, tasks
from heal_label.workspace.records.decisions import Decision, Kind
from heal_label.workspace.records.labels import Origin
from heal_label.workspace.store import Store

_TAKEN_BACK = "That decision is taken back."
_DECIDED = {
    Kind.FIRST: "It goes first at the next push.",
    Kind.NEVER: "It will not be sent.",
    Kind.BACK: "It goes back to the annotators at the next push.",
}


class Session:
    """What fails raises `HealLabelError`, and leaves the edits as they are."""

    def __init__(
        self,
        root: Path,
        pull: Callable[[], Pulled],
        filters: Filters,
        is_audit: bool = False,
        frame: str | None = None,
    ) -> None:
        """`pull` is called on another thread, and writes saved labels into their tasks."""
        self.store, self.filters, self.is_audit = Store.open(root), filters, is_audit
        self.listing = Listing(self.store, filters, is_audit)
        if not frame and not self.listing:
            raise HealLabelError(_why_empty(filters, is_audit))
        self.message = ""
        self.held_back: Callable[[], None] | None = None
        """What the reviewer has asked for, while it would lose unsaved edits."""
        self.is_over = False
        self._loader, self._puller, self._pull = Loader(root), ThreadPoolExecutor(1), pull
        self._pulls: list[Future[Pulled]] = []
        self._open(frames.named(self.store, frame).id if frame else self._frame_at(0))

    @property
    def findings(self) -> list[Finding]:
        return [] if self.case.problem else self.case.inspector.findings(self.editor.boxes)

    @property
    def decision(self) -> Decision | None:
        return decisions.of_frame(self.store, self.case.frame.id)

    def go_to(self, index: int) -> None:
        index = min(max(index, 0), len(self.listing) - 1)
        if index == self.index or not self.listing:
            self.message = "The list ends here."
        else:
            self._unless_unsaved(lambda: self._open(self._frame_at(index)))

    def step(self, by: int) -> None:
        self.go_to(0 if self.index is None else self.index + by)

    def filter(self, filters: Filters) -> None:
        def apply() -> None:
            self.filters, self.listing = filters, Listing(self.store, filters, self.is_audit)
            self._open(self._frame_at(0) if self.listing else self.case.frame.id)
            self.message = "" if self.listing else "No frame fits these filters."

        self._unless_unsaved(apply)

    def end(self) -> None:
        self._unless_unsaved(lambda: setattr(self, "is_over", True))

    def go_on(self, save: bool) -> None:
        """With what was held back, saving the edits or dropping them."""
        action, self.held_back = self.held_back, None
        if action:
            if save:
                self.save()
            action()

    def add_at(self, xyz_m: Floats) -> None:
        if not self.case.scan.region.contains(xyz_m[None])[0]:
            raise HealLabelError("That lies outside the region that is labelled.")
        if not (box := self._loader.box_at(self.case, xyz_m[:2])):
            raise HealLabelError("Nothing stands there. Click on a point of the object.")
        self.editor.add(box)

    def prepare_to_add(self) -> None:
        self._loader.load_model()

    def save(self) -> None:
        if self.editor.has_changes:
            self._store_label(Act.EDITED, self.editor.boxes)
        else:
            self.message = "There are no edits to save."

    def accept(self) -> None:
        """The boxes as they stand become a label that a reviewer has checked."""
        label = self.case.history.get(self.case.label_id or 0)
        if self.editor.has_changes:
            self.save()
        elif not self._is_fresh(self.case):
            self._reload()
            self.message = "The frame's label has changed meanwhile. This is the new one."
        elif label and label.origin is Origin.MODEL and not self.decision:
            reviewing.decide(self.store, self.case.frame.id, reviewing.NONE)
            self._reload()
            self.message = _TAKEN_BACK
        else:
            act = reviewing.act_of_accepting(self.store, self.case.frame)
            self._store_label(act, self.editor.boxes)

    def save_as_partial(self) -> None:
        """Of a model's boxes, it takes only those that were changed."""
        case, boxes, gone = self.case, self.editor.boxes, None
        if case.label_id is None or case.history[case.label_id].origin is Origin.MODEL:
            if not self.editor.has_changes:
                raise HealLabelError("These boxes are the model's. Change or delete one first.")
            boxes, gone = boxes[~untouched(boxes, case.boxes)], rejected(case.boxes, boxes)
        self._store_label(Act.EDITED, boxes, True, gone)

    def save_as_complete(self) -> None:
        if frames.state_of(self.store, self.case.frame.id) != "partial":
            raise HealLabelError("The frame has no partial label.")
        self._store_label(Act.EDITED, self.editor.boxes, False)

    def decide(self, kind: Kind, note: str = "") -> None:
        """The same decision again, with no note, takes it back."""
        if kind is Kind.BACK and note and self.editor.has_changes:
            self.save()
        is_undone = not note and (standing := self.decision) is not None and standing.kind is kind
        reviewing.decide(
            self.store, self.case.frame.id, reviewing.NONE if is_undone else kind, note
        )
        self.message = _TAKEN_BACK if is_undone else _DECIDED[kind]

    def take_news(self) -> bool:
        """Of the pulls that have ended. Returns whether there was any."""
        if not self._pulls or not self._pulls[0].done():
            return False
        try:
            pulled = self._pulls.pop(0).result()
        except HealLabelError as error:
            pulled = Pulled(problems=[str(error)])
        if pulled.problems:
            self.message = f"Saved. Label Studio gets it with the next pull: {pulled.problems[0]}"
        elif pulled.overruled:
            self.message = (
                f"Saved over a newer submission, which is kept: {', '.join(pulled.overruled)}."
            )
        elif pulled.written_back:
            self.message = "Saved, and updated in Label Studio."
        elif pulled.labels:
            self.message = "Saved, but an annotator has submitted boxes of their own."
        if not self._is_fresh(self.case) and not self.editor.has_changes:
            self._reload()
        return True

    def close(self) -> str | None:
        """Waits for Label Studio. Returns what came of that, if the reviewer has not seen it."""
        self._loader.close()
        self._puller.shutdown()
        told = [self.message for _ in list(self._pulls) if self.take_news()]
        return told[-1] if told else None

    def _store_label(
        self,
        act: Act,
        boxes: Boxes,
        is_partial: bool | None = None,
        gone: Boxes | None = None,
    ) -> None:
        case, frame_id = self.case, self.case.frame.id
        if case.problem:
            raise HealLabelError(case.problem)
        has_newer = labels.current_id(self.store, frame_id) != case.label_id
        revision = reviewing.save(self.store, frame_id, boxes, case.label_id, act, is_partial, gone)
        self.editor.saved = self.editor.boxes
        self._reload()
        newer = " A label that came meanwhile is kept, but not used." if has_newer else ""
        self.message = f"Saved as revision {revision}.{newer}"
        if tasks.was_ever_sent(self.store, frame_id):
            self._pulls.append(self._puller.submit(self._pull))

    def _unless_unsaved(self, action: Callable[[], None]) -> None:
        if self.editor.has_changes:
            self.held_back = action
        else:
            action()

    def _open(self, frame_id: str) -> None:
        if frames.find(self.store, frame_id) is None:
            raise HealLabelError("That frame has been replaced by a new version of its file.")
        case = self._loader.case(frame_id)
        self.case: Case = case if self._is_fresh(case) else self._loader.case(frame_id)
        self.editor: Editor = Editor(self.case.boxes)
        self.index: int | None = self.listing.index_of(frame_id)
        self.message = self.case.problem or ""
        following = 0 if self.index is None else self.index + 1
        for row in self.listing.rows(following, following + 1):
            self._loader.load_ahead(row.frame)

    def _reload(self) -> None:
        """The same frame, and if its boxes are the same, the same editor with its undo."""
        self.case = Case.load(self.store, self.case.frame.id, self._loader.norms)
        if self.editor.boxes.as_certain() != self.case.boxes:
            self.editor = Editor(self.case.boxes)

    def _is_fresh(self, case: Case) -> bool:
        return labels.history(self.store, case.frame.id, True).keys() == case.history.keys()

    def _frame_at(self, index: int) -> str:
        return self.listing.rows(index, index + 1)[0].frame


def _why_empty(filters: Filters, is_audit: bool) -> str:
    if filters != Filters():
        return "No frame fits these filters."
    if is_audit:
        return "There are no labels to audit yet."
    return "There are no frames to review yet. Add some: heal-label add PATH"
