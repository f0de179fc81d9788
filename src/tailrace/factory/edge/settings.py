"""The edge's settings: environment variables that start with `AEGIS_`. An empty one is unset."""

import os
import socket
from collections.abc import Mapping
from math import inf, isfinite, nan

from tailrace import UsageError
from tailrace.http_client import is_web_url


class Settings:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self.environment = environment

    def text(self, name: str, default: str = "") -> str:
        return self.environment.get(f"AEGIS_{name}", "").strip() or default

    def required(self, name: str, fix: str) -> str:
        if not self.text(name):
            raise UsageError(f"AEGIS_{name} is not set.", fix=fix)
        return self.text(name)

    def url(self, name: str, default: str = "") -> str:
        if (url := self.text(name, default)) and not is_web_url(url):
            raise UsageError(f"AEGIS_{name} is not a URL.", fix="Give http[s]://HOST[:PORT]/PATH.")
        return url.rstrip("/")

    def names(self, name: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
        return tuple(self.text(name).replace(",", " ").split()) or default

    def number(self, name: str, default: float, least: float = 0.001, most: float = inf) -> float:
        if not self.text(name):
            return default
        try:
            value = float(self.text(name))
        except ValueError:
            value = nan
        if not (isfinite(value) and least <= value <= most):
            bounds = [("at least", least), ("at most", most)]
            wanted = "".join(f", {words} {limit:g}" for words, limit in bounds if isfinite(limit))
            raise UsageError(f"AEGIS_{name} is {self.text(name)!r}.", fix=f"Give a number{wanted}.")
        return value

    def flag(self, name: str, *, default: bool) -> bool:
        answer = self.text(name, "yes" if default else "no").lower()
        if answer not in ("yes", "no"):
            raise UsageError(f"AEGIS_{name} is {self.text(name)!r}.", fix="Give yes or no.")
        return answer == "yes"

    def milliseconds(self, name: str, default_seconds: float) -> int:
        return round(self.number(name, default_seconds) * 1000)

    def instance_id(self, program: str) -> str:
        return self.text("DATA_PLANE_INSTANCE_ID", f"{program}-{socket.gethostname()}")
