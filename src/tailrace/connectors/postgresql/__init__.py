"""PostgreSQL as an output and as a lookup table. It needs the `postgres` extra."""
