"""One module a method, each with `TASK`, `fit` and `predict`. Baselines are methods too."""
