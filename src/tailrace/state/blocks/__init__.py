"""The two encodings of a log's blocks.

A commit writes each segment as a block of rows, which is quick for any size. Later, such blocks are
merged into one block of columns, which is small and quick to search.
"""
