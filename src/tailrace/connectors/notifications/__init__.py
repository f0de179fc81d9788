"""Telling people of alerts: what a message says, when it is sent, and where it goes."""
