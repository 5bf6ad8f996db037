"""Libraries that only some inputs need."""

from importlib import import_module
from types import ModuleType

from neurojax.errors import InputError


class MissingExtra(InputError):
    """The fault is the installation's, so it must not be put down to one file and passed over."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This input needs {module.partition('.')[0]}. In the neurojax folder, run: "
            f"pip install '.[{extra}]'"
        ) from error
