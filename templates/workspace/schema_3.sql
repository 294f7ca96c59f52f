-- The classes that the settings named when last read, and the former names of those classes.
CREATE TABLE classes (
    name TEXT PRIMARY KEY,
    renamed_to TEXT  -- today's name, which older models and tasks do not know
) WITHOUT ROWID;

ALTER TABLE tasks ADD COLUMN frame_split TEXT;  -- when it was sent

DELETE FROM facts WHERE name = 'project_classes';
