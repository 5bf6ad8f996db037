"""Work that several studies in one process would each repeat. Nothing is kept unless asked."""

from collections.abc import Callable, Hashable
from typing import Any

_kept: dict[Hashable, dict[Hashable, Any]] = {}  # one scope at most


def share_within(scope: Hashable | None) -> None:
    """Keep results until the scope changes. None keeps nothing."""
    if scope not in _kept:
        _kept.clear()
        _kept.update({} if scope is None else {scope: {}})


def shared[Value](key: Callable[[], Hashable], make: Callable[[], Value]) -> Value:
    """What `make` gives, or gave for an equal key. The caller must not change it."""
    for results in _kept.values():
        if (known := key()) not in results:
            results[known] = make()
        return results[known]
    return make()
