"""The loop, replayed on labelled frames whose labels are hidden until they are chosen."""
