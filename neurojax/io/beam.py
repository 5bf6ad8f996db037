"""`on_all_cores` for a cluster: one job for many files, as an Apache Beam pipeline.

Workers need this package, and must see the scans and the cache at the same paths as this process.
Volumes go from a worker straight to the cache, and never through the runner.
"""

import os
import pickle
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from neurojax.errors import InputError
from neurojax.io.extras import require
from neurojax.io.files import atomic, cache_folder
from neurojax.io.parallel import Spread

MOST_BUNDLES = 4096
# Each runner, and the option without which it would download a program.
RUNNERS = {
    "FnApiRunner": "",
    "PortableRunner": "job_endpoint",
    "FlinkRunner": "flink_job_server_jar",
    "SparkRunner": "spark_job_server_jar",
    "PrismRunner": "prism_location",
}


def on_beam(flags: str = "") -> Spread:
    """`flags` are Beam's pipeline options. With none, the pipeline runs in this process."""
    _options(flags)  # a mistake is refused before any work is done
    return partial(_run, flags)


def _options(flags: str) -> Any:
    module = require("apache_beam.options.pipeline_options", "beam")
    try:
        options = module.PipelineOptions(["--runner=FnApiRunner", *shlex.split(flags)])
        known = options.get_all_options(retain_unknown_options=True)
    except (ValueError, SystemExit) as error:
        raise InputError(f"--beam={flags!r} cannot be read. Give Beam's own options.") from error
    runner = known["runner"]
    if runner not in RUNNERS:
        raise InputError(f"--beam names the runner {runner}. Give one of {', '.join(RUNNERS)}.")
    if (needed := RUNNERS[runner]) and not known[needed]:
        raise InputError(f"{runner} needs --{needed} in --beam, since neurojax downloads nothing.")
    return options


def _run[Item, Answer](
    flags: str, work: Callable[[Item], Answer], items: Sequence[Item], title: str
) -> list[Answer]:
    import apache_beam as beam

    print(f"{title} on Beam", file=sys.stderr, flush=True)
    size = max(1, -(-len(items) // MOST_BUNDLES))
    bundles = [(start, items[start : start + size]) for start in range(0, len(items), size)]
    (cache := cache_folder()).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".beam-", dir=cache) as folder:
        try:
            with beam.Pipeline(options=_options(flags)) as pipeline:
                spread = pipeline | beam.Create(bundles, reshuffle=True)
                spread | title >> beam.Map(_work_on, work, cache, Path(folder))
        except Exception as error:  # each runner has errors of its own
            raise InputError(
                f"The Beam pipeline failed: {str(error).strip().splitlines()[-1:] or error!r}. "
                f"Each worker needs neurojax, the scans and {cache}. The same command resumes."
            ) from error
        answers = [pickle.loads(Path(folder, str(start)).read_bytes()) for start, _ in bundles]
    for failure in (each for each in answers if isinstance(each, Exception)):
        raise failure
    return [answer for bundle in answers for answer in bundle]


def _work_on(bundle: tuple[int, Sequence], work: Callable, cache: Path, folder: Path) -> None:
    """On a worker. A runner may repeat this, which does no harm since every write is atomic."""
    start, items = bundle
    if not folder.is_dir():
        raise FileNotFoundError(f"A worker does not see {folder}")
    os.environ["NEUROJAX_CACHE"] = str(cache)
    answers: list | Exception
    try:
        with threadpool_limits(1):
            answers = list(map(work, items))
    except (InputError, OSError) as error:  # to be reported as they are without Beam
        answers = error
    with atomic(folder / str(start)) as scratch:
        scratch.write_bytes(pickle.dumps(answers))
