"""SQL tests in ksqlDB's `--@test` format: `cases` reads a file, and `runner` runs a test."""
