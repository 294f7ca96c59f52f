"""The targets and losses of our PV-RCNN."""
