"""From labelled samples to a trained detector."""
