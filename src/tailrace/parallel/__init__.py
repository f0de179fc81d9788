"""Worker processes, which share the files of a run."""
