"""Metrics, intervals, calibration and leak checks."""
