"""Writes the reference pages beside this file from the code: `python docs/reference/generate.py`"""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import click
from pydantic import BaseModel

import heal_label
from heal_label.cli.main import main
from heal_label.workspace import settings_file
from heal_label.workspace.settings import Settings

_NOTICE = "<!-- Generated from the code by `make docs`. Edit the code, not this page. -->"
_PLACEHOLDERS = {"integer": "N", "float": "NUMBER"}
_CODE_WIDTH = 88


def pages() -> dict[str, str]:
    """The text of each page, by its file name."""
    blocks = {"commands.md": _commands(), "settings.md": _settings(), "python.md": _python()}
    return {name: "\n\n".join([_NOTICE, *filter(None, x)]) + "\n" for name, x in blocks.items()}


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(x.replace("|", r"\|") for x in row) + " |" for row in lines)


def _code(text: str, language: str = "") -> str:
    return f"```{language}\n{text}\n```"


def _commands() -> Iterator[str]:
    yield "# Command reference"
    yield (
        "Every command, as `heal-label COMMAND --help` describes it. The [guide](../commands.md) "
        "explains exit statuses, locking and the JSON output."
    )
    summaries = [
        [f"[`{name}`](#{name})", next(_help_blocks(command))]
        for name, command in main.commands.items()
    ]
    yield _table(["Command", "What it does"], summaries)
    yield "## Before the command"
    yield from _command("heal-label", main)
    for name, command in main.commands.items():
        yield f"## `{name}`"
        yield from _command(f"heal-label {name}", command)


def _command(invocation: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield _code(" ".join([invocation, *command.collect_usage_pieces(context)]))
    yield from _help_blocks(command)
    arguments_first = sorted(command.params, key=lambda x: isinstance(x, click.Option))
    rows = [_parameter_row(x, context) for x in arguments_first]
    yield _table(["Argument or option", "Default", "Meaning"], rows)


def _help_blocks(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b"):  # click's mark for lines that are not to be rewrapped
            yield _code(paragraph.removeprefix("\b\n"), "sh")
        else:
            yield " ".join(paragraph.split())


def _parameter_row(parameter: click.Parameter, context: click.Context) -> list[str]:
    meaning, _, default = getattr(parameter, "help", "").partition(" [default: ")
    default = re.sub(r"the setting (\S+)", r"[`\1`](settings.md)", default.removesuffix("]"))
    if parameter.required:
        default = "required"
    elif not default and type(parameter.default) in (str, int) and parameter.default:
        default = str(parameter.default)
    if isinstance(limits := parameter.type, click.IntRange | click.FloatRange):
        is_open = limits.max is None
        meaning += f" At least {limits.min}." if is_open else f" From {limits.min} to {limits.max}."
    return [f"`{_spelling(parameter, context)}`", default, meaning]


def _spelling(parameter: click.Parameter, context: click.Context) -> str:
    value = parameter.make_metavar(context)
    if not isinstance(parameter, click.Option):
        return value
    if parameter.is_flag:
        return " / ".join([*parameter.opts, *parameter.secondary_opts])
    value = parameter.metavar or _PLACEHOLDERS.get(parameter.type.name.split()[0], value)
    return f"{', '.join(parameter.opts)} {value}"


def _settings() -> Iterator[str]:
    yield "# Settings reference"
    yield (
        "`heal-label init` writes every setting into the workspace's `heal-label.toml`, with the "
        "defaults commented out. To change one, remove its `#` and edit the value. An unknown key "
        "or a wrong value is an error that names its line."
    )
    yield "## General"
    yield "These stand at the top of the file, before the first section."
    yield _settings_table(Settings, "")
    for name, section in settings_file.sections().items():
        yield f"## `[{name}]`"
        yield _linked(section.__doc__ or "")
        yield _settings_table(section, f"{name}.")


def _settings_table(model: type[BaseModel], prefix: str) -> str:
    rows = []
    for key, description in settings_file.descriptions(model).items():
        field = model.model_fields[key]
        if field.is_required() or key == "backend":
            default = "set by `init`"
        else:
            default = f"`{settings_file.toml_value(field.default)}`"
        rows.append([f"`{prefix}{key}`", default, _linked(description)])
    return _table(["Setting", "Default", "Meaning"], rows)


def _linked(text: str) -> str:
    return re.sub(r"docs/([\w/-]+\.md)", r"[\1](../\1)", text)


def _python() -> Iterator[str]:
    yield "# Python reference"
    yield (
        "Everything that `import heal_label` offers. The [guide](../commands.md#from-python) has "
        "examples. Names such as `queue.size` are [settings](settings.md)."
    )
    for name in sorted(heal_label.__all__, key=lambda name: name != "Workspace"):
        yield f"## `{name}`"
        match _definition(name):
            case ast.FunctionDef() as function:
                yield from _function(function)
            case ast.ClassDef() as class_:
                yield from _class(class_)


def _definition(name: str) -> ast.stmt:
    """From the source, which has the annotations as they were written, and needs no PyTorch."""
    package = Path(heal_label.__file__)
    [module] = (
        x.module
        for x in ast.walk(ast.parse(package.read_bytes()))
        if isinstance(x, ast.ImportFrom) and x.module and name in (y.name for y in x.names)
    )
    source = package.parent.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return next(x for x in ast.parse(source.read_bytes()).body if getattr(x, "name", "") == name)


def _class(class_: ast.ClassDef) -> Iterator[str]:
    yield from _docstring(class_)
    methods = [x for x in class_.body if isinstance(x, ast.FunctionDef)]
    attributes = list(_attributes(class_.body))
    for constructor in (x for x in methods if x.name == "__init__"):
        attributes += [[name, text] for name, text in _attributes(constructor.body) if text]
        if class_.name != "Workspace":  # which users get from `init` and `open`
            yield from _function(constructor)
    yield _table(["Attribute", "Meaning"], attributes)
    for method in (x for x in methods if not x.name.startswith("_")):
        yield f"### `{class_.name}.{method.name}`"
        yield from _function(method)


def _attributes(body: Sequence[ast.stmt]) -> Iterator[list[str]]:
    for statement, following in pairwise([*body, None]):
        declaration = ast.unparse(statement).removeprefix("self.")
        if isinstance(statement, ast.Assign | ast.AnnAssign) and not declaration.startswith("_"):
            match following:
                case ast.Expr(ast.Constant(str(text))):
                    yield [f"`{declaration}`", " ".join(text.split())]
                case _:
                    yield [f"`{declaration}`", ""]


def _function(function: ast.FunctionDef) -> Iterator[str]:
    decorators = "".join(f"@{ast.unparse(x)}\n" for x in function.decorator_list)
    returned = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    parameters = list(_parameters(function.args))
    signature = f"def {function.name}({', '.join(parameters)}){returned}"
    if len(signature) > _CODE_WIDTH:
        lines = "".join(f"    {x},\n" for x in parameters)
        signature = f"def {function.name}(\n{lines}){returned}"
    yield _code(decorators + signature.replace("'", '"'), "python")
    yield from _docstring(function)


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    def shown(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    positional = [*arguments.posonlyargs, *arguments.args]
    no_defaults = [None] * (len(positional) - len(arguments.defaults))
    yield from map(shown, positional, [*no_defaults, *arguments.defaults], strict=True)
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (ast.unparse(arguments.vararg) if arguments.vararg else "")
    yield from map(shown, arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    if arguments.kwarg:
        yield f"**{ast.unparse(arguments.kwarg)}"


def _docstring(definition: ast.FunctionDef | ast.ClassDef) -> Iterator[str]:
    for paragraph in (ast.get_docstring(definition) or "").split("\n\n"):
        if paragraph.startswith("Args:\n"):
            entries = re.split(r"\n {4}(?=\S)", paragraph)[1:]
            pairs = (" ".join(entry.split()).split(": ", 1) for entry in entries)
            yield _table(["Argument", "Meaning"], [[f"`{name}`", text] for name, text in pairs])
        else:
            yield paragraph


if __name__ == "__main__":
    for file_name, page in pages().items():
        Path(__file__).with_name(file_name).write_text(page, "utf-8", newline="\n")
