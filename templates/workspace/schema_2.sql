ALTER TABLE revisions ADD COLUMN is_reviewed INTEGER NOT NULL DEFAULT FALSE;
-- A submission that began from older boxes than a reviewer's. It is kept, but is never the label.
ALTER TABLE revisions ADD COLUMN is_overruled INTEGER NOT NULL DEFAULT FALSE;
DROP INDEX revisions_by_frame;
CREATE INDEX revisions_by_frame ON revisions (frame, id, is_retraction, is_overruled);
CREATE INDEX reviewed_revisions ON revisions (frame) WHERE is_reviewed;

DROP VIEW labels;
CREATE VIEW labels AS
SELECT frame, MAX(id) AS revision FROM revisions WHERE NOT is_overruled
GROUP BY frame HAVING NOT is_retraction;

-- Any number of objects may lack a box. Only the `rejected` boxes are known to be background.
ALTER TABLE revisions ADD COLUMN is_partial INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE revisions ADD COLUMN rejected TEXT NOT NULL DEFAULT '{}';
CREATE INDEX partial_revisions ON revisions (id) WHERE is_partial;
CREATE VIEW partial_labels AS
SELECT * FROM labels WHERE revision IN (SELECT id FROM revisions WHERE is_partial);

ALTER TABLE tasks ADD COLUMN is_partial INTEGER NOT NULL DEFAULT FALSE;  -- it asks only for its boxes
ALTER TABLE tasks ADD COLUMN round INTEGER;  -- of the model that was current at its push
ALTER TABLE tasks ADD COLUMN based_on INTEGER REFERENCES revisions;  -- the label that was sent back
ALTER TABLE tasks ADD COLUMN written INTEGER REFERENCES revisions;  -- the reviewer's, that it shows

-- What a reviewer wants of `push`. It stands while the frame has the label that it had then.
CREATE TABLE decisions (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    kind TEXT NOT NULL CHECK (kind IN ('first', 'never', 'back')),
    note TEXT NOT NULL,
    revision INTEGER REFERENCES revisions,
    task TEXT REFERENCES tasks  -- the one that has taken the note to the annotators
);
CREATE VIEW standing_decisions AS
SELECT * FROM decisions
WHERE revision IS (SELECT revision FROM labels WHERE labels.frame = decisions.frame);

-- The likeliest mistake in a label, as of that revision and the model that was asked, if any.
CREATE TABLE audits (
    frame TEXT PRIMARY KEY REFERENCES frames,
    revision INTEGER NOT NULL REFERENCES revisions,
    scorer INTEGER REFERENCES scorers,
    suspicion REAL NOT NULL,
    cause TEXT
) WITHOUT ROWID;

DROP VIEW frame_states;
CREATE VIEW frame_states AS
SELECT *, CASE
    WHEN id IN (SELECT frame FROM labels)
        THEN IIF(id IN (SELECT frame FROM partial_labels), 'partial', 'labelled')
    WHEN id IN (SELECT frame FROM decisions WHERE kind = 'never') THEN 'excluded'
    WHEN id IN (SELECT frame FROM tasks WHERE state IN ('waiting', 'skipped')) THEN 'queued'
    WHEN id IN (SELECT frame FROM tasks WHERE state = 'given up') THEN 'skipped'
    WHEN is_missing THEN 'missing'
    ELSE 'pool'
END AS state
FROM frames;

ALTER TABLE revisions ADD COLUMN seconds REAL;  -- that the annotator had the task open

ALTER TABLE scores ADD COLUMN strategy TEXT;  -- whose value it is
-- Those of its detections, which take a large pool seconds to read.
ALTER TABLE scores ADD COLUMN classes TEXT;
UPDATE scores SET classes = (
    SELECT json_group_array(DISTINCT found.value) FROM detections,
        json_each(json_array(first_view, second_view)) AS view,
        json_each(view.value, '$.labels') AS found
    WHERE detections.frame = scores.frame
);
-- What the strategies read of the detector's pass over a frame. The arrays are safetensors.
CREATE TABLE evidence (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    heal REAL NOT NULL,
    arrays BLOB NOT NULL
);
-- By which near-duplicates are told: float32.
CREATE TABLE signatures (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    signature BLOB NOT NULL
);
-- A strategy's value of a frame, from the detector's first stage alone.
CREATE TABLE screenings (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    scorer INTEGER NOT NULL REFERENCES scorers,
    strategy TEXT NOT NULL,
    value REAL NOT NULL
) WITHOUT ROWID;
