"""A recipe, with the user's changes."""

import difflib
import inspect
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict

from neurojax.errors import InputError
from neurojax.study.plugins import module_from_file, package_folder, shipped

MOST_COMBINATIONS = 1000
SWITCHES = {"true": True, "1": True, "false": False, "0": False}
KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def load_config(name: str, changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """`cdaa`, `cdaa:smoke` or `path/to/mine.py:variant`, with changes such as {"seed": 3}."""
    recipe, _, variant = name.partition(":")
    get_config = getattr(recipe_module(recipe), "get_config", None)
    if get_config is None or (variant and not inspect.signature(get_config).parameters):
        raise InputError(f"{recipe}: Define get_config({'variant' if variant else ''}) there.")
    return changed(get_config(variant) if variant else get_config(), changes or {})


def recipe_module(recipe: str) -> ModuleType:
    if not recipe.endswith(".py") and recipe not in shipped("configs"):
        raise InputError(
            f"There is no config {recipe!r}. Give the path of a .py file, or one of "
            f"{', '.join(shipped('configs'))}."
        )
    path = Path(recipe) if recipe.endswith(".py") else package_folder("configs") / f"{recipe}.py"
    return module_from_file(path.resolve())


def changed(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A locked copy. Each value may be text, and takes its key's type."""
    config = ConfigDict(config.to_dict())
    known = dict(flattened(config.to_dict()))
    for key, value in changes.items():
        if key not in known:
            nearest = difflib.get_close_matches(key, known, 1)
            remedy = f"Did you mean {nearest[0]}?" if nearest else "See docs/configs.md."
            raise InputError(f"The config has no key {key}. {remedy}")
        config.update_from_flattened_dict({key: _typed(key, value, type(known[key]))})
    return config.lock()


def grid(text: str) -> dict[str, dict[str, str]]:
    """Every combination in `KEY=A,B KEY=C,D`, by a name such as `KEY=A KEY=C`."""
    axes = {}
    for word in re.sub(r"\s*([,=])\s*", r"\1", text).replace(";", " ").split():
        key, equals, values = word.partition("=")
        if not equals or key in axes:
            raise InputError(f"{text!r}: Write KEY=A,B, with spaces between keys and each once.")
        axes[key] = list(dict.fromkeys(values.split(",")))
    if (count := math.prod(map(len, axes.values()))) > MOST_COMBINATIONS:
        raise InputError(f"{text!r} has {count:,} combinations. Give {MOST_COMBINATIONS} or fewer.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return {" ".join(f"{key}={value}" for key, value in one.items()): one for one in points}


def flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _typed(key: str, value: Any, kind: type) -> Any:
    if kind not in KINDS:
        return value
    try:
        typed = SWITCHES[str(value).lower()] if kind is bool else kind(str(value))
        if kind in (int, float) and not 0 <= typed < math.inf:
            raise InputError(f"{key} is {value}. Give {KINDS[kind]}, 0 or more.")
        if kind is int and typed >= 2**31:
            raise InputError(f"{key} is {value}. Give less than {2**31:,}.")
    except KeyError, ValueError:
        raise InputError(f"{key} is {value!r}. Give {KINDS[kind]}.") from None
    return typed
