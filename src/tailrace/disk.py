"""Making an application's own files durable."""

from tailrace.state.disk import sync_folder

__all__ = ["sync_folder"]
