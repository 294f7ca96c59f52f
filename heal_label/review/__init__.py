"""All that the viewer does, with no window in it."""
