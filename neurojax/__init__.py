"""Leak-proof studies of Alzheimer's and Parkinson's cohorts, in JAX."""

__version__ = "0.1.0.dev0"
