"""Hashed entries of a credentials file: `NAME:HASH:ROLE`.

A password may be guessable, so its hash is scrypt, which is slow on purpose. A token that we have
drawn at random is not, so SHA-256 is enough for it.
"""

import re
from hashlib import scrypt, sha256
from hmac import compare_digest
from secrets import token_bytes

from msgspec import Struct

from tailrace.server.roles import Role

ROLES = {"read": Role.READ, "write": Role.WRITE, "admin": Role.ADMIN}

# A hash takes 16 MiB of memory. Other parameters would need a scheme of another name.
_SCRYPT = "$scrypt$ln=14,r=8,p=5$"
_SHA256 = "$sha256$"
_ENTRY = re.compile(
    rf"([^:]+):(?:{re.escape(_SCRYPT)}([0-9a-f]{{32}})\$|{re.escape(_SHA256)})([0-9a-f]{{64}})"
    rf":({'|'.join(ROLES)})"
)


class HashedEntry(Struct, frozen=True):
    name: str
    salt: bytes  # Empty for a token.
    digest: bytes
    role: Role

    def has_password(self, password: bytes) -> bool:
        """This is slow, so do not call it in the event loop."""
        return compare_digest(_slow_digest(password, self.salt), self.digest)


def is_hashed(line: str) -> bool:
    """A damaged entry counts too, so that it is refused and never taken for an admin's password."""
    return "$scrypt$" in line or _SHA256 in line


def parse_entry(line: str) -> HashedEntry | None:
    if (found := _ENTRY.fullmatch(line)) is None:
        return None
    name, salt, digest, role = found.groups("")
    return HashedEntry(name, bytes.fromhex(salt), bytes.fromhex(digest), ROLES[role])


def password_entry(name: str, password: bytes, role: str) -> str:
    salt = token_bytes(16)
    return f"{name}:{_SCRYPT}{salt.hex()}${_slow_digest(password, salt).hex()}:{role}"


def token_entry(name: str, token: str, role: str) -> str:
    return f"{name}:{_SHA256}{sha256(token.encode()).hexdigest()}:{role}"


def _slow_digest(password: bytes, salt: bytes) -> bytes:
    return scrypt(password, salt=salt, n=2**14, r=8, p=5, dklen=32)
