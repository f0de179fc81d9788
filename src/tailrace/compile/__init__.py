"""Plans to generated Python loops."""
