"""One folder that holds a project: settings, database, models and pictures."""
