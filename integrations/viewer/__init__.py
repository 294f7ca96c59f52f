"""The reviewers' 3D viewer. Only `gui` needs Open3D."""
