"""The formats by name. This imports none of them, so that `--help` can list them at once."""

WRITABLE = "kitti", "openpcdet", "openlabel", "sustechpoints", "labelcloud", "cvat"

READABLE = {
    "kitti": ".txt",
    "openpcdet": ".txt",
    "openlabel": ".json",
    "sustechpoints": ".json",
    "labelcloud": ".json",
    "labelcloud-degrees": ".json",
    "labelcloud-radians": ".json",
    "cvat": ".xml",
    "datumaro": ".xml",
    "nuscenes": "",
}
"""Each with the suffix of its files."""
