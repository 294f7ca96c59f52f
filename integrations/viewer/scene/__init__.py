"""What the viewer shows and where its camera is, as plain arrays."""
