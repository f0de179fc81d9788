"""A web address as an output."""
