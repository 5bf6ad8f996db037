"""Flax modules. Pure: arrays and keys in, arrays out."""
