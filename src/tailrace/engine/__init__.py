"""The engine: it carries out statements on a backend, and moves rows between connectors."""
