"""The data processor: messages in; LATEST, snapshots, observations and objects out."""
