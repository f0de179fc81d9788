"""Types, schemas, records and errors: the vocabulary of every other layer."""
