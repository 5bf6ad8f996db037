"""Cohorts: reading them, their scans as shards, folds of people, and a simulated one."""
