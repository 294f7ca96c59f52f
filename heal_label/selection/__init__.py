"""Which frames are worth labelling, and why."""
