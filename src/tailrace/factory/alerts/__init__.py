"""Alerts: which are due, their cooldowns, and their delivery to a webhook."""
