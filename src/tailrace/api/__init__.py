"""The library: `tailrace.connect()`."""
