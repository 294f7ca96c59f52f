"""The `heal-label.toml` that `init` writes, made from the settings' defaults and docstrings."""

import ast
import inspect
import json
import textwrap
from collections.abc import Sequence
from itertools import pairwise

from pydantic import BaseModel

from heal_label.workspace.settings import Settings

_HEADER = """\
## The settings of this heal-label workspace. A line that begins with one # shows a default.
## To change that setting, remove the # and edit the value.
"""


def initial_text(preset: str, classes: Sequence[str], backend: str) -> str:
    chosen = {"preset": preset, "backend": backend, "classes": classes}
    general = descriptions(Settings)
    blocks = [f"{_comment(general[key])}{key} = {toml_value(x)}\n" for key, x in chosen.items()]
    blocks += [_commented_out(Settings, key, x) for key, x in general.items() if key not in chosen]
    for name, section in sections().items():
        blocks.append(f"[{name}]\n{_comment(section.__doc__ or '')}")
        blocks += [_commented_out(section, key, x) for key, x in descriptions(section).items()]
    return "\n".join([_HEADER, *blocks])


def sections() -> dict[str, type[BaseModel]]:
    """By name. `training` is last, so that a line appended to the file still belongs to it."""
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    names = sorted(defaults, key=lambda name: name == "training")
    return {x: type(defaults[x]) for x in names if isinstance(defaults[x], BaseModel)}


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstring below each field. Pydantic would read them at every start, which is slow."""
    [definition] = ast.parse(inspect.getsource(model)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                found[key] = " ".join(text.split())
    return found


def toml_value(value: object) -> str:
    # JSON's strings and lists are TOML's too. TOML has no None, for which the settings say "auto".
    return json.dumps("auto" if value is None else value, ensure_ascii=False)


def _commented_out(model: type[BaseModel], key: str, description: str) -> str:
    return f"{_comment(description)}# {key} = {toml_value(model.model_fields[key].default)}\n"


def _comment(text: str) -> str:
    return "".join(f"## {line}\n" for line in textwrap.wrap(text, 96, break_on_hyphens=False))
