"""The Python interface: DataFrames in and out. Import its names from `neurojax` itself."""
