"""What the connectors for SQL databases share: the output, and the lookup table."""
