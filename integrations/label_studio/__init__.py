"""Label Studio as the annotation tool, and a local server to go with it."""
