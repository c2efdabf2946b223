"""Telling an option that was typed from one that has its default."""

from collections.abc import Collection

import click
from click.core import ParameterSource


def typed(names: Collection[str]) -> list[str]:
    """Those of the running command's parameters that the user gave, spelled as `--seed`."""
    context = click.get_current_context()
    return [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in names
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]
