"""Tools for developers. Run each from the repository, as in `python -m tests.tools.atria`."""
