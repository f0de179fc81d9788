"""Outgoing HTTP requests that follow no redirect, and quote no secret in an error."""

from tailrace.connectors.http_client import HttpFailure, Reply, is_web_url, send, without_login

__all__ = ["HttpFailure", "Reply", "is_web_url", "send", "without_login"]
