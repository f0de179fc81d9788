"""From a SELECT to a tree of steps."""
