"""The command line, from a clone. The installed `neurojax` command is the same function."""

from neurojax.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
