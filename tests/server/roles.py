"""Credentials for tests of roles. The `roles` fixture makes a server accept them."""

ROLES = ("read", "write", "admin")


def as_role(role):
    return {"Authorization": f"Bearer token-of-{role}"}
