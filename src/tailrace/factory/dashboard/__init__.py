"""The dashboard: its pages, and the JSON API behind them."""
