"""The factory pipeline: an application of the engine, through its public API alone."""
