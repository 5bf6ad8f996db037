"""One job in a new process, under any interpreter: `python -m speed.worker JOB CALLS`.

A job is a function that imports what it needs and reads `inputs/`. It returns the work to time,
which may write to `out*`, and may return named arrays to be compared with another tool's.
"""

import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

ENOUGH_SECONDS = 1.0  # of warm calls
COMPILED = ("compiled", "numba")


def forget(folder):
    """Delete every result, cached ones too, and keep what depends on no input."""
    for entry in [*folder.glob("out*"), *folder.glob("cache/*"), *folder.glob("cache/*/*/")]:
        if entry.name == "registered" or set(entry.parts[-2:]) & set(COMPILED):
            continue  # its files are the prepared atlas, and its folders are scans
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)


def shared_out(one, way):
    """`one` for each of many items, `in turn` or on `threads`."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    spread = ThreadPoolExecutor(os.cpu_count()).map if way == "threads" else map
    return lambda items: list(spread(one, items))


def main(job, most_calls):
    name, arguments = json.loads(job)
    module, function = name.split(":")
    start = time.perf_counter()
    work = getattr(import_module(module), function)(**arguments)
    ready, calls = time.perf_counter() - start, []
    while len(calls) < int(most_calls) and sum(calls[1:]) < ENOUGH_SECONDS:
        forget(Path.cwd())
        result, start = None, time.perf_counter()
        result = work()
        calls.append(time.perf_counter() - start)
    if calls and type(result) is dict:
        import_module("numpy").savez("values.npz", **result)
    Path("seconds.json").write_text(json.dumps([ready, calls]))


if __name__ == "__main__":
    main(*sys.argv[1:])
