"""What `everything.py` times (cases.py), on what (inputs.py), and how (harness.py)."""
