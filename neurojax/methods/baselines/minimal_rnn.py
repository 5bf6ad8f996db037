"""Forecast baseline: a MinimalRNN, with the neural process's inputs, decoder and likelihoods."""

from functools import partial

from neurojax.methods import forecaster

TASK = "forecast"

check = forecaster.check
fit = partial(forecaster.fit_recurrent, "minimal")
predict = forecaster.predict_recurrent
