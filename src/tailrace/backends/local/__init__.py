"""The engine over a data folder: topic logs, a lasting catalog, and readers that catch up."""
