"""The `Detector` protocol, and our PV-RCNN."""
