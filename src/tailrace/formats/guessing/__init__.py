"""Guessing a source's columns and its time from sample records."""
