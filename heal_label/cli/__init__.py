"""The command line: each command parses, calls the `Workspace`, and prints."""
