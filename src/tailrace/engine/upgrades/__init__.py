"""CREATE OR REPLACE: a new query takes over the old one's state, or is refused."""
