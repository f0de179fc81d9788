"""From a statement to the action that the engine carries out."""
