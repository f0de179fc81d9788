"""Names, types and the logical plan."""
