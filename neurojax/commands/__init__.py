"""The commands that are not a study: one module and one function each."""
