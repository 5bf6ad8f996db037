"""Bytes to arrays and tables, and back. Knows nothing of cohorts or models."""
