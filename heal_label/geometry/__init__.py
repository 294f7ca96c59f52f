"""Boxes, regions and overlaps, in the sensor frame: x forward, y left, z up, metres."""
