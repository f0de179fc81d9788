"""SQL text to syntax tree, with positions."""
