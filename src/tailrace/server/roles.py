"""What a caller may do.

The server's own credentials may use every route. A limited role may use only the routes that name
it, so a new route is closed to it. To add a role, list it here, give it credentials in
`Settings.roles`, and make its routes `RoleRoute`s.
"""

from collections.abc import Callable, Collection
from enum import Enum
from typing import Any

from starlette.routing import Match, Route
from starlette.types import Scope


class Role(Enum):
    """A limited set of rights. Each value completes "These credentials may only ..."."""

    UPLOAD = "presign and upload images"


class RoleRoute(Route):
    """A route that these limited roles may use too."""

    def __init__(
        self,
        path: str,
        endpoint: Callable[..., Any],
        *,
        methods: Collection[str],
        roles: Collection[Role],
    ) -> None:
        super().__init__(path, endpoint, methods=methods)
        self.roles = roles


def may_use(role: Role, scope: Scope) -> bool:
    """Say whether a role may use the route that will serve a request: the first that matches."""
    matching = (it for it in scope["app"].routes if it.matches(scope)[0] is Match.FULL)
    route = next(matching, None)
    return isinstance(route, RoleRoute) and role in route.roles
