"""Libraries that only some inputs need."""

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from neurojax.errors import InputError


class MissingExtra(InputError):
    """The fault is the installation's, so it must not be put down to one file and passed over."""


def check_extra(extra: str, *packages: str) -> None:
    """Refuse to go on without an extra's packages, but import none of them."""
    if absent := [name for name in packages if find_spec(name) is None]:
        # This very Python has neurojax-dx already, from a clone or a wheel, so pip adds the rest.
        raise MissingExtra(
            f"This needs the `{extra}` extra, for {', '.join(absent)}. Install it with: "
            f"{shlex.quote(sys.executable)} -m pip install 'neurojax-dx[{extra}]'"
        )


def require(module: str, extra: str) -> ModuleType:
    check_extra(extra, module.partition(".")[0])
    return import_module(module)
