-- The classes that the settings named when last read, and the former names of those classes.
CREATE TABLE classes (
    name TEXT PRIMARY KEY,
    renamed_to TEXT  -- today's name, which older models and tasks do not know
) WITHOUT ROWID;

ALTER TABLE tasks ADD COLUMN frame_split TEXT;  -- when it was sent

ALTER TABLE revisions ADD COLUMN origin TEXT NOT NULL DEFAULT 'import';
UPDATE revisions SET origin = CASE
    WHEN task IS NOT NULL THEN 'annotator'
    WHEN source = 'A model''s boxes, accepted by a reviewer' THEN 'model'
    WHEN is_reviewed OR is_retraction THEN 'reviewer'
    ELSE 'import'
END;

DELETE FROM facts WHERE name = 'project_classes';
