-- Boxes, regions and lists are JSON. Paths are absolute, or relative to the workspace.

CREATE TABLE frames (
    id TEXT PRIMARY KEY,  -- hash of the content
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    sequence TEXT NOT NULL,
    position INTEGER NOT NULL,
    camera_view TEXT,  -- labelling is confined to this region, if there is one
    split TEXT NOT NULL CHECK (split IN ('train', 'val'))
);
CREATE INDEX frames_in_order ON frames (sequence, position);

-- Append-only. A frame's label is its newest revision.
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY,
    frame TEXT NOT NULL REFERENCES frames,
    based_on INTEGER REFERENCES revisions,
    task TEXT REFERENCES tasks,
    source TEXT NOT NULL,
    boxes TEXT NOT NULL,
    doubtful TEXT NOT NULL,  -- indices of boxes whose height was fitted to hardly any points
    region TEXT NOT NULL,
    classes TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX revisions_by_frame ON revisions (frame);

-- The current model is the newest.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    round INTEGER NOT NULL,
    path TEXT NOT NULL,
    origin TEXT NOT NULL,
    region TEXT NOT NULL,
    second_view TEXT NOT NULL,
    settings TEXT NOT NULL,  -- with the recipe and seed that trained it
    revisions TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);

-- One for each combination of model and scoring settings. Only scores of one scorer compare.
CREATE TABLE scorers (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL REFERENCES models,
    method TEXT NOT NULL,
    UNIQUE (model, method)
);

-- Each frame's latest score, and the detections behind it.
CREATE TABLE scores (
    frame TEXT PRIMARY KEY REFERENCES frames,
    scorer INTEGER NOT NULL REFERENCES scorers,
    value REAL NOT NULL,
    cause TEXT
) WITHOUT ROWID;

CREATE TABLE detections (
    frame TEXT PRIMARY KEY REFERENCES frames,
    first_view TEXT NOT NULL,
    second_view TEXT NOT NULL
);

-- What an annotator is shown, frozen when it is pushed.
CREATE TABLE tasks (
    key TEXT PRIMARY KEY,  -- travels with the task, so that an interrupted push is recognised
    frame TEXT NOT NULL REFERENCES frames,
    boxes TEXT NOT NULL,
    view TEXT NOT NULL,
    region TEXT NOT NULL,
    classes TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('sending', 'waiting', 'skipped', 'done', 'gone')),
    remote_id INTEGER,
    remote_stamp TEXT,  -- when the tool had last changed it, as of our last look
    rank INTEGER
);
CREATE INDEX tasks_by_frame ON tasks (frame, state);

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE VIEW frame_states AS
SELECT *, CASE
    WHEN id IN (SELECT frame FROM revisions) THEN 'labelled'
    WHEN id IN (SELECT frame FROM tasks WHERE state IN ('waiting', 'skipped')) THEN 'queued'
    ELSE 'pool'
END AS state
FROM frames;
