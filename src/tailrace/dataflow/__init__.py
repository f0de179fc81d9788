"""The running graph of queries, the loops that drive it, and the processing log."""
