"""Making changes to a folder durable."""

import os


def sync_folder(folder: str) -> None:
    """Syncing a file does not make its name durable. Windows cannot open a folder."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
