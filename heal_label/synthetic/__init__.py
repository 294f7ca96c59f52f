"""Ray-cast street scenes for the demo, the starter weights and the tests."""
