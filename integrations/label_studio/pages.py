"""The labelling config and the HTML in it. Every value is escaped, so names stay text."""

from collections.abc import Sequence

import jinja2

from heal_label.integrations.label_studio import results
from heal_label.loop.annotation_tool import Assignment
from heal_label.templates import TEMPLATES

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES / "label_studio"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def labelling_config(classes: Sequence[str]) -> str:
    return _TEMPLATES.get_template("config.xml").render(
        classes=classes, z=results.Z, height=results.HEIGHT, flip=results.FLIP
    )


def instructions() -> str:
    return _TEMPLATES.get_template("instructions.html").render()


def why_chosen(assignment: Assignment, conflict_url: str | None) -> str:
    return _TEMPLATES.get_template("why.html").render(vars(assignment), conflict_url=conflict_url)
