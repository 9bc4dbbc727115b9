"""Making a command of a function.

Each parameter is an option, unless it is annotated as an `Argument`, and the docstring's Args give
its help. A parameter that is annotated with a function stands for that function's options, and
receives its result. A text after the function is the title of their panel in the help.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from inspect import Parameter, Signature, getdoc, isfunction, signature
from typing import Annotated, Any, get_args, get_origin

from typer import Option
from typer.core import TyperCommand

from pet.sources.connections import without_passwords

Function = Callable[..., Any]


def _annotation(parameter: Parameter) -> tuple[Any, ...]:
    """A parameter's type, and what it is annotated with."""
    kind = parameter.annotation
    if get_origin(kind) is Annotated:
        return get_args(kind)
    flag = "--" + parameter.name.strip("_").replace("_", "-")
    if kind == bool | None:
        flag += f"/--no-{flag[2:]}"
    return kind, Option(flag, show_default=parameter.default is not None)


def _parameters(function: Function, panel: str | None = None) -> Iterator[Parameter]:
    helps = dict(re.findall(r"^ +(\w+): (.*)", function.__doc__ or "", re.MULTILINE))
    for name, parameter in signature(function).parameters.items():
        kind, declared, *title = _annotation(parameter)
        if isfunction(declared):
            yield from _parameters(declared, *title)
            continue
        declared = copy(declared)
        declared.help = helps.get(name, declared.help)
        declared.rich_help_panel = panel
        yield parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=Annotated[kind, declared])


def _call(function: Function, given: dict[str, Any]) -> Any:
    values = {}
    for name, parameter in signature(function).parameters.items():
        declared = _annotation(parameter)[1]
        values[name] = _call(declared, given) if isfunction(declared) else given[name]
    return function(**values)


def command_of(function: Function) -> Function:
    """The function as Typer takes it."""

    def run(**given: Any) -> None:
        _call(function, given)

    parameters = list(_parameters(function))
    run.__name__ = function.__name__
    run.__doc__ = str(getdoc(function)).partition("Args:")[0]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


class PanelledCommand(TyperCommand):
    """A command whose help has panels. Typer's own need Rich, which boxes and wraps errors too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # a usage error repeats the argument at fault
            if hasattr(error, "message"):
                error.message = without_passwords(error.message)
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels = defaultdict(list)
        for each in self.get_params(ctx):
            title = getattr(each, "rich_help_panel", None) or f"{each.param_type_name.title()}s"
            panels[title].append(each.get_help_record(ctx))
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)
