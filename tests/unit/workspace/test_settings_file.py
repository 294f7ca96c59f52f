"""The heal-label.toml that `init` writes."""

import re
import tomllib

import pytest

from heal_label.errors import HealLabelError
from heal_label.workspace.settings import Settings
from heal_label.workspace.settings_file import initial_text, sections

CLASSES = 'a "b"', "Fußgänger"
TEXT = initial_text("kitti", CLASSES, "openpcdet")
UNCOMMENTED = re.sub(r"^# ", "", TEXT, flags=re.MULTILINE)
DEFAULTS = Settings(preset="kitti", classes=CLASSES, backend="openpcdet")


def test_only_what_init_was_given_is_set():
    assert Settings.parse(TEXT, "") == DEFAULTS
    given = [key for key, value in tomllib.loads(TEXT).items() if value]
    assert given == ["preset", "backend", "classes"]


def test_uncommenting_every_default_changes_nothing():
    assert Settings.parse(UNCOMMENTED, "") == DEFAULTS


def test_every_setting_is_in_the_file():
    found = tomllib.loads(UNCOMMENTED)
    assert set(found) == set(Settings.model_fields)
    for name, section in sections().items():
        assert set(found[name]) == set(section.model_fields)


def test_an_appended_line_belongs_to_training():
    assert Settings.parse(TEXT + "epochs = 3\n", "").training.epochs == 3


@pytest.mark.parametrize("text", [TEXT, UNCOMMENTED], ids=["as written", "uncommented"])
def test_a_wrong_value_of_any_setting_is_named_with_its_line(text):
    """Descriptions mention other keys, and two sections have a `min_confidence`."""
    lines, section, checked = text.split("\n"), "", 0
    for index, line in enumerate(lines):
        if line.startswith("["):
            section = line.strip("[]") + "."
        elif found := re.match(r"(?:# )?(\w+) = ", line):
            wrong = [*lines[:index], f"{found[1]} = 2027-01-01", *lines[index + 1 :]]
            with pytest.raises(HealLabelError, match=f"line {index + 1}, {section}{found[1]}:"):
                Settings.parse("\n".join(wrong), "")
            checked += 1
    assert checked == len(re.findall(r"^\w+ = ", UNCOMMENTED, re.MULTILINE))
