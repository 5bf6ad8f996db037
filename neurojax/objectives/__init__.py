"""Losses. Pure: arrays in, arrays out, with running statistics as explicit state."""
