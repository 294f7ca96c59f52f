"""The pictures that annotators see."""
