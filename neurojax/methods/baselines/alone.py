"""Baseline: one modality's linear model, with the base rate for those who lack it."""

from types import ModuleType

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import FROM_COLUMNS, FROM_FILES, modalities
from neurojax.errors import InputError
from neurojax.methods.baselines import late_average
from neurojax.methods.parts.encoders import only
from neurojax.records import Model, Run

TASK = "classify"
READS = late_average.READS
fit, predict = late_average.fit, late_average.predict


def arguments(cohort: Cohort) -> list[str]:
    """In `baselines`, `alone` stands for `alone:<modality>` for each of these."""
    return modalities(cohort)


def given(name: str) -> ModuleType:
    if name not in (choices := (*FROM_FILES, *FROM_COLUMNS)):
        raise InputError(f"There is no modality {name!r}. There are {', '.join(choices)}.")

    def fit_alone(train: Cohort, config: ConfigDict, run: Run) -> Model:
        return only(fit(train, config, run), [name])

    method = ModuleType(__name__, __doc__)
    vars(method).update(TASK=TASK, READS=READS, fit=fit_alone, predict=predict)
    return method
