"""The pieces that methods are wired from: inputs, losses, and sections of the report."""
