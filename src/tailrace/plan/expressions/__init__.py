"""From an expression as it is written to a term, with names resolved and types checked."""
