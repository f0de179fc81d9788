"""What a caller may do.

An admin may use every route and every statement. The other roles may use only those that name
them, so a new route or a new kind of statement is an admin's until it says otherwise. To open a
route, make it a `ReadRoute` or a `WriteRoute`.
"""

from collections.abc import Callable, Collection
from enum import Enum
from typing import Any

from starlette.requests import Request
from starlette.routing import Match, Route
from starlette.types import Scope

from tailrace.server.replies import Refusal
from tailrace.sql import statements as sql

SCOPE_KEY = "tailrace.role"  # The guard puts the caller's role in the ASGI scope under this key.
ADMIN_ONLY = "Only an admin may see the details."  # It stands in for text that may quote a record.


class Role(Enum):
    """Each value completes "These credentials may only ..."."""

    ADMIN = "do everything"
    READ = "read"
    WRITE = "insert records"
    UPLOAD = "presign and upload images"

    def refusal(self) -> Refusal:
        return Refusal(403, f"These credentials may only {self.value}.")


_QUERIES = {sql.Select, sql.Print, sql.Show, sql.Describe, sql.DescribeFunction, sql.Explain}
_OF_ONE_REQUEST = {sql.SetProperty, sql.Define}  # Their effect ends with the request.
_STATEMENTS: dict[Role, set[Any]] = {
    Role.READ: {*_QUERIES, *_OF_ONE_REQUEST},
    Role.WRITE: {sql.InsertValues, *_OF_ONE_REQUEST},
}


class RoleRoute(Route):
    """A route that these roles may use, besides admins."""

    roles: Collection[Role] = ()

    def __init__(
        self,
        path: str,
        endpoint: Callable[..., Any],
        *,
        methods: Collection[str] | None = None,
        roles: Collection[Role] = (),
    ) -> None:
        super().__init__(path, endpoint, methods=methods)
        self.roles = {*self.roles, *roles}


class ReadRoute(RoleRoute):
    """A route that changes nothing. Unless `is_admin`, it must show no text of skipped records."""

    roles = (Role.READ,)


class WriteRoute(RoleRoute):
    """A route that only takes in records."""

    roles = (Role.WRITE,)


def may_use(role: Role, scope: Scope) -> bool:
    """Say whether a role may use the route that will serve a request: the first that matches."""
    if role is Role.ADMIN:
        return True
    matching = (it for it in scope["app"].routes if it.matches(scope)[0] is Match.FULL)
    route = next(matching, None)
    return isinstance(route, RoleRoute) and role in route.roles


def check_statement(role: Role, statement: sql.Statement) -> None:
    if role is not Role.ADMIN and type(statement) not in _STATEMENTS.get(role, ()):
        raise role.refusal()


def role_of(request: Request) -> Role:
    role: Role = request.scope[SCOPE_KEY]
    return role


def is_admin(request: Request) -> bool:
    return role_of(request) is Role.ADMIN
