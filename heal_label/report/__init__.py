"""One page on whether the labelling pays."""
