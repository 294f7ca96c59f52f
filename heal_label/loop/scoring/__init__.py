"""From frames to stored scores, and from those to the next batch."""
