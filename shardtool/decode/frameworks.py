"""Importing torch and paddle, which no extra brings: their users choose the build."""

import importlib
from types import ModuleType

from ..base.errors import MissingExtraError

_FRAMEWORK_PACKAGES = {"torch": "torch", "paddle": "paddlepaddle"}


def import_framework(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"run `pip install {_FRAMEWORK_PACKAGES[module]}`"
        raise MissingExtraError(f"{purpose} needs {module}", remedy=remedy) from error
