"""Scalar, aggregate and table functions, a file per family."""
