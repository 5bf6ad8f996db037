"""The harness that every method runs through."""
