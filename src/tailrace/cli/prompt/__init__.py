"""The shell: an editor and a session, over an embedded engine or a server."""
