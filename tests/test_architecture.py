"""The shape of the code: which way imports point, and what the library leaves to the commands."""

import ast
from functools import cache

import pytest

from tests.conftest import ROOT

ORDER = """
    version base folding storage audio decode dsp
    core sets sources engine stages dataset
    sinks adding analysis verify training survey asr segmenting
""".split()  # noqa: SIM905
"""The modules and packages of the library. Each may import only those before it."""

OWN_PROCESSES = {"engine.process"}
"""Modules that start processes, and so may end those."""


@cache
def modules(folder):
    """The syntax tree of each file, by its dotted name below `folder`."""
    paths = sorted((ROOT / folder).rglob("*.py"))
    names = (".".join(path.relative_to(ROOT / folder).with_suffix("").parts) for path in paths)
    return {name: ast.parse(path.read_text()) for name, path in zip(names, paths, strict=True)}


def imports(name, tree, package="shardtool"):
    """The full name of all that a module imports, be it inside a function or only for typing."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [package, *name.split(".")][: -node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)


def rank(name):
    units = [unit for unit in ORDER if f"{name}.".startswith(f"{unit}.")]
    assert units, f"{name} has no place in ORDER"
    return ORDER.index(max(units, key=len))


def test_imports_are_found_wherever_they_stand():
    tree = ast.parse("import os\nfrom . import c\ndef f():\n    from ..d.e import g")
    assert set(imports("a.b", tree)) == {"os", "shardtool.a.c", "shardtool.d.e.g"}


def test_imports_point_one_way():
    library, found = modules("shardtool"), set()
    for name, tree in library.items():
        for target in imports(name, tree) if name != "__init__" else ():
            package, _, target = target.partition(".")
            if package == "shardtool" and rank(target) > rank(name):
                found.add((name, target if target in library else target.rpartition(".")[0]))
    assert not found


def test_the_order_names_all_that_there_is_and_nothing_else():
    names = modules("shardtool").keys() - {"__init__"}
    assert {ORDER[rank(name)] for name in names} == set(ORDER)


@pytest.mark.parametrize("name", modules("shardtool"))
def test_the_library_leaves_printing_and_exiting_to_the_commands(name):
    tree = modules("shardtool")[name]
    used = set(imports(name, tree))
    assert not {target.partition(".")[0] for target in used} & {"shardtool_cli", "click", "tqdm"}
    used |= {ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Name | ast.Attribute)}
    if name in OWN_PROCESSES:
        used -= {"os._exit", "sys.stdout", "sys.stderr"}  # The streams are flushed for a fork.
    if name in ("stages.annotate", "stages.function"):
        used -= {"SystemExit"}  # They catch that of a user's function.
    printing = {"print", "sys.stdout", "sys.stderr", "warnings.warn"}
    assert not used & (printing | {"exit", "quit", "sys.exit", "os._exit", "SystemExit"})


def test_no_command_imports_what_is_private_to_the_library():
    for name, tree in modules("cli").items():
        for target in imports(name, tree, "shardtool_cli"):
            assert "._" not in target.replace(".__version__", ""), f"{name} imports {target}"
