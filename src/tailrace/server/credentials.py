"""Who may use the server: users with passwords (Basic), and holders of tokens (Bearer)."""

import asyncio
from binascii import a2b_base64
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256
from secrets import token_bytes

from tailrace.model.errors import UsageError
from tailrace.server.hashes import HashedEntry, is_hashed, parse_entry
from tailrace.server.replies import Refusal
from tailrace.server.roles import Role

_MOST_CHECKS_WAITING = 32
_MOST_WRONG_REMEMBERED = 1000


class Credentials:
    """The logins and tokens that are accepted, each with its role. Only digests of them are kept.

    Secrets are looked up by a keyed digest, so that timing reveals nothing about them.
    """

    def __init__(
        self,
        logins: Iterable[str] = (),
        tokens: Iterable[str] = (),
        hashed: Sequence[HashedEntry] = (),
    ) -> None:
        """A login is `user:password`. Those that are given in plain text are an admin's."""
        self._key = token_bytes(16)
        self._logins = {self._keyed(login.encode()): Role.ADMIN for login in logins}
        self._tokens = {self._keyed(token.encode()): Role.ADMIN for token in tokens}
        self._tokens |= {self._with_key(it.digest): it.role for it in hashed if not it.salt}
        self._passwords = [entry for entry in hashed if entry.salt]
        self._wrong: set[bytes] = set()
        self._checks: dict[bytes, Future[None]] = {}
        self._thread = ThreadPoolExecutor(1, "passwords")

    def known_role(self, authorization: bytes) -> Role | None:
        """Return the role of a header, unless that takes a slow hash."""
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() == b"bearer":
            return self._tokens.get(self._keyed(token))
        if (login := _login(authorization)) is None:
            return None
        # A browser can only ask for a password, so a token may stand in for one.
        password = login.partition(b":")[2]
        return self._logins.get(self._keyed(login)) or self._tokens.get(self._keyed(password))

    async def role(self, authorization: bytes) -> Role | None:
        """Return the role of a header. A password is hashed only the first time that it comes.

        One thread does all the hashing, so wrong passwords cannot hold up those who are known.
        """
        if role := self.known_role(authorization):
            return role
        login = _login(authorization) if self._passwords else None
        if login is None or (key := self._keyed(login)) in self._wrong:
            return None
        self._checks = {each: it for each, it in self._checks.items() if not it.done()}
        if key not in self._checks:
            if len(self._checks) >= _MOST_CHECKS_WAITING:
                raise Refusal(429, "Too many passwords are waiting to be checked.", "Try again.")
            self._checks[key] = self._thread.submit(self._check, login)
        await asyncio.shield(asyncio.wrap_future(self._checks[key]))
        return self._logins.get(key)

    def _check(self, login: bytes) -> None:
        name, _, password = login.strip().partition(b":")
        own = [entry for entry in self._passwords if entry.name.encode() == name]
        # An unknown name takes as long as a known one, so that timing does not list the users.
        found = next((it for it in own or self._passwords[:1] if it.has_password(password)), None)
        if found and own:
            self._logins[self._keyed(login)] = found.role
            return
        if len(self._wrong) >= _MOST_WRONG_REMEMBERED:
            self._wrong.clear()
        self._wrong.add(self._keyed(login))

    def _keyed(self, secret: bytes) -> bytes:
        # npm's ksqldb-client adds a space to the password.
        return self._with_key(sha256(secret.strip()).digest())

    def _with_key(self, digest: bytes) -> bytes:
        return sha256(self._key + digest).digest()


def _login(authorization: bytes) -> bytes | None:
    scheme, _, encoded = authorization.partition(b" ")
    try:
        return a2b_base64(encoded) if scheme.lower() == b"basic" else None
    except ValueError:
        return None


def read_credentials(path: str | None, environment: Mapping[str, str]) -> Credentials | None:
    """Return the credentials of a file and the environment together, or None if none."""
    logins, tokens, hashed = read_secrets(path, environment)
    return Credentials(logins, tokens, hashed) if logins or tokens or hashed else None


def read_secrets(
    path: str | None, environment: Mapping[str, str]
) -> tuple[list[str], list[str], list[HashedEntry]]:
    """Return the logins, the tokens and the hashed entries."""
    lines = _read_file(path) if path is not None else []
    plain = [line for line in lines if not is_hashed(line)]
    logins, tokens = [it for it in plain if ":" in it], [it for it in plain if ":" not in it]
    user, password, token = (
        environment.get(f"TAILRACE_{name}", "").strip() for name in ("USER", "PASSWORD", "TOKEN")
    )
    if bool(user) != bool(password):
        raise UsageError("Set both TAILRACE_USER and TAILRACE_PASSWORD, or neither.")
    logins += [f"{user}:{password}"] if user else []
    tokens += [token] if token else []
    return logins, tokens, list(filter(None, map(parse_entry, lines)))


def _read_file(path: str) -> list[str]:
    fix = "Write one entry of `tailrace credentials`, user:password or token on each line."
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", fix=fix) from None
    entries = {n: line for n, line in enumerate(lines, 1) if line and not line.startswith("#")}
    for number, line in entries.items():
        if ":" in line and not line.partition(":")[2]:
            raise UsageError(f"{path}:{number}: The password is empty.", fix=fix)
        if is_hashed(line) and parse_entry(line) is None:
            cause = "This is not NAME:HASH:ROLE, with a role of read, write or admin."
            raise UsageError(
                f"{path}:{number}: {cause}", fix="Make it with `tailrace credentials`."
            )
    if not entries:
        raise UsageError(f"{path} holds no credentials.", fix=fix)
    return list(entries.values())
