"""Where records come from and rows go to: the protocols, a registry, and a folder for each kind."""
