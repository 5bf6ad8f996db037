"""Baseline: ridge regression that favours the most relevant inputs. CDAA's wide path, alone."""

from functools import partial

from neurojax.methods.baselines import linear
from neurojax.training.ridge import FOCUSED

TASK = linear.TASK
fit = partial(linear.fit, powers=FOCUSED)
predict = linear.predict
