"""One module a method, each with `TASK`, `fit` and `predict`."""
