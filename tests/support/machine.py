"""What to do when this machine lacks something that a test needs."""

import os

import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)
