"""Who may use the server: users with passwords (Basic), and holders of tokens (Bearer)."""

from binascii import a2b_base64
from collections.abc import Iterable, Mapping
from hashlib import sha256
from hmac import compare_digest

from tailrace.model.errors import UsageError


class Credentials:
    """The logins and tokens that are accepted. Only their digests are kept."""

    def __init__(self, logins: Iterable[str] = (), tokens: Iterable[str] = ()) -> None:
        """A login is `user:password`."""
        self._logins = [sha256(login.encode()).digest() for login in logins]
        self._tokens = [sha256(token.encode()).digest() for token in tokens]

    def admit(self, authorization: bytes) -> bool:
        scheme, _, secret = authorization.partition(b" ")
        if scheme.lower() == b"bearer":
            return _is_among(secret, self._tokens)
        if scheme.lower() != b"basic":
            return False
        try:
            login = a2b_base64(secret)
        except ValueError:
            return False
        # A browser can only ask for a password, so a token may stand in for one.
        return _is_among(login, self._logins) | _is_among(login.partition(b":")[2], self._tokens)


def _is_among(secret: bytes, digests: list[bytes]) -> bool:
    """Compare in constant time, so that timing reveals nothing about a secret."""
    digest = sha256(secret.strip()).digest()  # npm's ksqldb-client adds a space to the password.
    return sum(compare_digest(digest, known) for known in digests) > 0


def read_credentials(path: str | None, environment: Mapping[str, str]) -> Credentials | None:
    """Return the credentials of a file and the environment together, or None if none."""
    logins, tokens = read_secrets(path, environment)
    return Credentials(logins, tokens) if logins or tokens else None


def read_secrets(path: str | None, environment: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the logins and the tokens."""
    logins, tokens = _read_file(path) if path is not None else ([], [])
    user, password, token = (
        environment.get(f"TAILRACE_{name}", "").strip() for name in ("USER", "PASSWORD", "TOKEN")
    )
    if bool(user) != bool(password):
        raise UsageError("Set both TAILRACE_USER and TAILRACE_PASSWORD, or neither.")
    logins += [f"{user}:{password}"] if user else []
    tokens += [token] if token else []
    return logins, tokens


def _read_file(path: str) -> tuple[list[str], list[str]]:
    fix = "Write one user:password, or one token, on each line."
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", fix=fix) from None
    for number, line in enumerate(lines, 1):
        if ":" in line and not line.partition(":")[2] and not line.startswith("#"):
            raise UsageError(f"{path}:{number}: The password is empty.", fix=fix)
    entries = [line for line in lines if line and not line.startswith("#")]
    if not entries:
        raise UsageError(f"{path} holds no credentials.", fix=fix)
    return [each for each in entries if ":" in each], [each for each in entries if ":" not in each]
