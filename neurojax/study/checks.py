"""Settings that cannot work, refused before any work is done. `check` makes the same checks."""

from types import ModuleType

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.study.fitting import targets_of
from neurojax.study.harmonise import COMBAT
from neurojax.study.inputs import scan_recipe
from neurojax.study.plugins import listed, load_method, short_name, task_of
from neurojax.study.search import candidates, check_search
from neurojax.tasks.classify import check_targets
from neurojax.training.loop import Settings


def check_config(config: ConfigDict) -> ModuleType:
    """Returns the method's task."""
    names = [config.method, *listed(config.baselines)]
    methods = [load_method(name) for name in names]
    repeated = len(set(map(short_name, names))) < len(names)
    if repeated or len({method.TASK for method in methods}) > 1:
        raise InputError("baselines must name other methods, each once, for the method's own task.")
    for key in ("split.inner", "split.repeats"):
        if config[key] < 1:
            raise InputError(f"{key} is {config[key]}. Give 1 or more.")
    if config.split.repeats > 1 and (config.split.file or config.split.by):
        raise InputError("split.repeats would repeat the same folds. Use it with random folds.")
    if config.harmonise.combat not in ("", *COMBAT):
        raise InputError(f"harmonise.combat must be one of {', '.join(COMBAT)}.")
    if config.harmonise.reference_site and config.split.by:
        raise InputError("harmonise.reference_site would be left out of a fold. Split by person.")
    check_targets(targets_of(config))
    check_search(config, methods[0])
    for candidate in candidates(config).values():
        Settings(**candidate.train)
        if hasattr(methods[0], "check"):
            methods[0].check(candidate)
    return task_of(methods[0])


def check_inputs(cohort: Cohort, config: ConfigDict) -> None:
    """Whether the cohort has what the config needs."""
    channels = (scan_recipe(cohort, config) or {}).get("channels", [])
    if config.harmonise.combat and len(set(cohort.rows["site"]) - {""}) < 2:
        raise InputError(
            "harmonise.combat needs two or more sites. Name the column with "
            "--config.data.columns.site=NAME."
        )
    if config.harmonise.histogram and "image" not in channels:
        raise InputError("harmonise.histogram needs scans in the `image` column.")
    method = load_method(config.method)
    finds_its_own = hasattr(method, "prepare") or hasattr(task_of(method), "ask")
    if not (channels or cohort.measures.size or finds_its_own or "modalities" in config.data):
        raise InputError(
            "The study has no inputs. Give the table an `image` column, or name numeric columns "
            "with --config.data.features=NAME,NAME."
        )
