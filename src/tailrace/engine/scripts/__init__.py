"""The scripts that a command runs at its start."""
