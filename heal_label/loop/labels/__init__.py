"""From submissions, files and reviewers to label revisions."""
