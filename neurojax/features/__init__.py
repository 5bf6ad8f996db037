"""Measures taken from scans, and their harmonisation across sites."""
