"""Files that ship with the package: labelling config, presets and starter weights."""

from pathlib import Path

TEMPLATES = Path(__file__).parent
