-- Boxes, regions and lists are JSON. Paths are absolute, or relative to the workspace.

-- A bag, or the files of one format in a folder: all that shares a sensor.
CREATE TABLE sources (
    name TEXT PRIMARY KEY,
    darkest REAL NOT NULL,
    brightest REAL NOT NULL,
    is_inferred INTEGER NOT NULL,
    mount TEXT NOT NULL  -- for the frames to come
);

CREATE TABLE frames (
    id TEXT PRIMARY KEY,  -- hash of the points
    name TEXT NOT NULL,
    path TEXT NOT NULL,  -- where it came from
    columns INTEGER,  -- of a .bin, if the user had to say
    source TEXT NOT NULL REFERENCES sources,
    sequence TEXT NOT NULL,
    position INTEGER NOT NULL,
    placement TEXT,  -- the 4×4 transform from its file's coordinates to ours, if they differ
    camera_view TEXT,  -- labelling is confined to this region, if there is one
    split TEXT NOT NULL CHECK (split IN ('train', 'val', 'gap')),  -- a gap parts the two
    is_kept INTEGER NOT NULL,  -- it has a copy in frames/
    is_missing INTEGER NOT NULL  -- it has none, and its file was gone or changed at our last look
);
CREATE INDEX frames_in_order ON frames (sequence, position);
CREATE INDEX frames_by_path ON frames (path);
CREATE INDEX frames_by_source ON frames (source);
CREATE INDEX held_out_frames ON frames (split) WHERE split != 'train';
CREATE INDEX missing_frames ON frames (id) WHERE is_missing;

CREATE TABLE cameras (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    camera TEXT NOT NULL
);

-- Clouds that `export` cropped or converted. One that comes back is its frame, not a new one.
CREATE TABLE exported_clouds (
    id TEXT PRIMARY KEY,
    frame TEXT NOT NULL REFERENCES frames ON DELETE CASCADE,
    is_placed INTEGER NOT NULL  -- it is in our coordinates, not in its file's
) WITHOUT ROWID;
CREATE INDEX exported_clouds_by_frame ON exported_clouds (frame);

-- What frames are called in detections made elsewhere. A name outlives its frame, so that the boxes
-- of a file that has since changed go to no other.
CREATE TABLE view_names (
    name TEXT PRIMARY KEY,
    frame TEXT NOT NULL UNIQUE,
    was_exported INTEGER NOT NULL
);

-- Append-only.
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY,
    frame TEXT NOT NULL REFERENCES frames,
    based_on INTEGER REFERENCES revisions,
    task TEXT REFERENCES tasks,
    source TEXT NOT NULL,
    is_retraction INTEGER NOT NULL,
    boxes TEXT NOT NULL,
    doubtful TEXT NOT NULL,  -- indices of boxes whose height was fitted to hardly any points
    region TEXT NOT NULL,
    classes TEXT NOT NULL,
    image_notes TEXT NOT NULL,  -- the 2D boxes, occlusion and so on that came with KITTI labels
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX revisions_by_frame ON revisions (frame, id, is_retraction);

-- A frame's label is its newest revision, unless that takes the label back.
CREATE VIEW labels AS
SELECT frame, MAX(id) AS revision FROM revisions GROUP BY frame HAVING NOT is_retraction;

CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    round INTEGER NOT NULL UNIQUE,
    is_current INTEGER NOT NULL DEFAULT FALSE,
    path TEXT NOT NULL,
    origin TEXT NOT NULL,
    region TEXT NOT NULL,
    second_view TEXT NOT NULL,
    settings TEXT NOT NULL,  -- with the recipe and seed that trained it
    revisions TEXT NOT NULL,
    metrics TEXT,
    objection TEXT,  -- why it was not promoted
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);

-- One for each combination of model and scoring settings. Only scores of one scorer compare.
CREATE TABLE scorers (
    id INTEGER PRIMARY KEY,
    model INTEGER REFERENCES models,  -- none for detections made elsewhere
    method TEXT NOT NULL,
    UNIQUE (model, method)
);

-- Each frame's latest score, and the detections behind it.
CREATE TABLE scores (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    scorer INTEGER NOT NULL REFERENCES scorers,
    value REAL NOT NULL,
    cause TEXT
) WITHOUT ROWID;

CREATE TABLE detections (
    frame TEXT PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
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
    state TEXT NOT NULL
        CHECK (state IN ('sending', 'waiting', 'skipped', 'given up', 'done', 'gone')),
    remote_id INTEGER,
    remote_stamp TEXT,  -- when the tool had last changed it, as of our last pull of it
    rank REAL  -- from 0 to 1, as the tool has it
);
CREATE INDEX tasks_by_frame ON tasks (frame, state);

-- What `serve` has added from the folders that it watches, with each file's size and time.
CREATE TABLE watched_files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE VIEW frame_states AS
SELECT *, CASE
    WHEN id IN (SELECT frame FROM labels) THEN 'labelled'
    WHEN id IN (SELECT frame FROM tasks WHERE state IN ('waiting', 'skipped')) THEN 'queued'
    WHEN id IN (SELECT frame FROM tasks WHERE state = 'given up') THEN 'skipped'
    WHEN is_missing THEN 'missing'
    ELSE 'pool'
END AS state
FROM frames;
