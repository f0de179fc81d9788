"""Generates Python source from a tree of steps. Start at `writer.py`, then `tree.py`."""
