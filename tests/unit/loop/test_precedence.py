"""Which label counts, through any order of annotators, reviewers and files."""

import sqlite3
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import heal_label as hl
from heal_label.geometry.region import Region
from heal_label.loop.labels.precedence import History, Proposal, revisions_to_add
from heal_label.templates import TEMPLATES
from heal_label.workspace.records.labels import Origin, Revision

SCHEMA = "".join(x.read_text() for x in sorted((TEMPLATES / "workspace").glob("schema_*.sql")))
REGION = Region.rectangle(0, -9, 999, 9)


class OneFrame(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.revisions, self.sent_back, self.tasks = {}, {}, ["first", "second"]
        self.db = sqlite3.connect(":memory:")
        self.db.executescript(SCHEMA)

    def teardown(self):
        self.db.close()

    @property
    def history(self):
        return History(self.revisions, self.sent_back)

    @property
    def label(self):
        return self.revisions.get(self.history.label_id)

    def new(self, origin, **fields):
        """With a box that no other revision has."""
        boxes = hl.Boxes([[len(self.revisions), 0, 0, 4, 2, 1.5, 0]], ["Car"])
        return Revision("frame", boxes, REGION, ("Car",), origin, str(origin), **fields)

    def propose(self, revision, began_from=0):
        added = revisions_to_add(self.history, Proposal(revision, began_from))
        for each in added:
            self.revisions[len(self.revisions) + 1] = each
            self.db.execute(
                """INSERT INTO revisions (frame, source, is_retraction, is_overruled, boxes,
                doubtful, region, classes, image_notes)
                VALUES ('frame', '', ?, ?, 0, 0, 0, 0, 0)""",
                [each.is_retraction, each.is_overruled],
            )
        return added

    @rule(origin=st.sampled_from([Origin.REVIEWER, Origin.MODEL, Origin.IMPORT]))
    def a_review_or_a_new_file_counts(self, origin):
        self.propose(revision := self.new(origin))
        assert self.label == revision

    @precondition(lambda self: self.label)
    @rule()
    def send_back(self):
        self.tasks.append(task := f"back {len(self.tasks)}")
        self.sent_back[task] = self.history.label_id

    @rule(data=st.data(), is_partial=st.booleans(), sees_the_label=st.booleans())
    def submit(self, data, is_partial, sees_the_label):
        task, before = data.draw(st.sampled_from(self.tasks)), self.label
        newest = max(self.history.standing, default=0)
        began_from = newest if sees_the_label else self.sent_back.get(task, 0)
        unseen = [x for id_, x in self.history.standing.items() if id_ > began_from]
        revision = self.new(Origin.ANNOTATOR, task=task, is_partial=is_partial)

        (added,) = self.propose(revision, began_from)
        assert added.boxes == revision.boxes, "no work is ever lost"
        assert self.label == (before if added.is_overruled else revision)
        if not unseen:
            assert not added.is_overruled
        if any(x.origin is Origin.REVIEWER for x in unseen):
            assert added.is_overruled
        if is_partial and unseen and before and before.origin is Origin.IMPORT:
            assert added.is_overruled
        if not is_partial and all(x.origin in (Origin.MODEL, Origin.IMPORT) for x in unseen):
            assert not added.is_overruled
        assert not self.propose(revision, began_from), "pulling it again adds nothing"

    @precondition(lambda self: self.label)
    @rule(data=st.data())
    def delete_a_submission(self, data):
        task, before = data.draw(st.sampled_from(self.tasks)), self.label
        emptied = replace(self.new(Origin.ANNOTATOR, task=task), boxes=hl.Boxes())
        self.propose(replace(emptied, is_retraction=True))
        if before.task == task:
            assert self.label is None or self.label.task != task
        else:
            assert self.label.boxes == before.boxes

    @precondition(lambda self: self.history.standing)
    @rule(data=st.data())
    def an_old_export_undoes_nothing(self, data):
        old = data.draw(st.sampled_from(list(self.history.standing.values())))
        if not old.is_retraction:
            exported = replace(self.new(Origin.IMPORT), boxes=old.boxes, source="an export")
            assert not self.propose(exported)

    @invariant()
    def the_databases_view_agrees(self):
        found = self.db.execute("SELECT revision FROM labels").fetchone()
        assert (found and found[0]) == self.history.label_id


def test_a_correction_that_was_deleted_overrules_nothing():
    frame = OneFrame()
    frame.propose(frame.new(Origin.ANNOTATOR, task="first"))
    frame.send_back()
    frame.propose(correction := frame.new(Origin.ANNOTATOR, task=frame.tasks[-1]), began_from=1)
    frame.propose(replace(correction, boxes=hl.Boxes(), is_retraction=True))
    frame.propose(edit := frame.new(Origin.ANNOTATOR, task="first"))
    assert frame.label == edit
    frame.teardown()


TestOneFrame = OneFrame.TestCase
TestOneFrame.settings = settings(max_examples=200, stateful_step_count=20)
