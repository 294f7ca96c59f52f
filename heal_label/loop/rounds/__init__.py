"""Training, judging and choosing each round's model."""
