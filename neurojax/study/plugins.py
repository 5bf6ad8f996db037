"""Finding a config, a method or a task by name."""

import importlib
import pkgutil
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType

from neurojax.errors import InputError


def shipped(package: str) -> list[str]:
    """The names of a package's modules, without importing them."""
    return sorted(module.name for module in pkgutil.iter_modules([str(package_folder(package))]))


def package_folder(package: str) -> Path:
    """A folder of the installed package. In a clone, `configs/` lies beside it."""
    root = Path(__file__).parent.parent
    return root / package if (root / package).is_dir() else root.parent / package


def module_from_file(path: Path) -> ModuleType:
    """The file as it is now. In a notebook it may have been rewritten since it last ran."""
    if not path.is_file():
        raise InputError(f"{path}: There is no such Python file. Check the path.")
    return _executed(path, path.read_bytes())


@cache
def _executed(path: Path, source: bytes) -> ModuleType:
    name = f"neurojax_user_{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=str(path), __digest__=sha256(source).hexdigest())
    exec(compile(source, path, "exec"), vars(module))  # an import could take stale bytecode
    return module


@cache
def method_file(path: Path) -> ModuleType:
    """The file as it was first read, so that an edit cannot change a study half way."""
    return module_from_file(path)


def load_method(name: str) -> ModuleType:
    """One of ours by its short name, or the user's own by module name or path.

    `NAME:ARGUMENT` is what the module's `given(ARGUMENT)` returns.
    """
    name, _, argument = (name, "", "") if name.endswith(".py") else name.partition(":")
    if name.endswith(".py"):
        method = method_file(Path(name).resolve())
    else:
        homes = [home for home in ("methods", "methods/baselines") if name in shipped(home)]
        full = f"neurojax.{homes[0].replace('/', '.')}.{name}" if homes else name
        try:
            method = importlib.import_module(full or "neurojax.methods")
        except ModuleNotFoundError as error:
            raise InputError(
                f"The method {name!r} cannot be imported ({error}). Give one of neurojax's, an "
                "importable module, or the path of a .py file."
            ) from error
    if missing := [part for part in ("TASK", "fit", "predict") if not hasattr(method, part)]:
        raise InputError(f"{name!r} is not a method: it lacks {', '.join(missing)}.")
    if argument and not hasattr(method, "given"):
        raise InputError(f"The method {name!r} takes nothing after a colon.")
    return method.given(argument) if argument else method


def task_of(method: ModuleType) -> ModuleType:
    return importlib.import_module(f"neurojax.tasks.{method.TASK}")


def short_name(method: str) -> str:
    if method.endswith(".py"):
        return Path(method).stem
    return "_".join(reversed(method.rpartition(".")[2].split(":")))  # alone:pet is pet_alone


def listed(names: str) -> list[str]:
    """The items of a comma-separated config value."""
    return [name.strip() for name in names.split(",") if name.strip()]


def code_digest(method: str) -> str:
    """A hash of a method that is the user's own file, and "" for any other."""
    return load_method(method).__digest__ if method.endswith(".py") else ""
