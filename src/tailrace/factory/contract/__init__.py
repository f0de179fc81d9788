"""What the edge and the cloud agree on: how messages are read and times are written."""
