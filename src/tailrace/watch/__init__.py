"""`tailrace watch`: charts, history and alerts for any plant, on the engine's public API alone."""
