"""The `Detector` protocol, our PV-RCNN, and average precision."""
