"""Where the server listens, whom it lets in, and how much it takes from them."""

from ipaddress import ip_address

from msgspec import Struct

from tailrace.model.errors import UsageError
from tailrace.server.credentials import Credentials
from tailrace.server.roles import Role

MIB = 2**20


class Limits(Struct, frozen=True):
    """The most that the server accepts from its clients."""

    request_bytes: int = MIB  # A JSON request, and so the SQL in it.
    record_bytes: int = MIB
    bulk_bytes: int = 1024 * MIB
    queries: int = 100  # Open at once.
    uploads: int = 100
    query_seconds: int = 60  # From the start of a pull query until its client has the last row.


class Settings(Struct, frozen=True, kw_only=True):
    """A server's address, credentials, TLS files and limits."""

    host: str = "127.0.0.1"
    port: int = 8088  # With 0, the system picks one.
    allowed_hosts: tuple[str, ...] = ()
    credentials: Credentials | None = None  # None makes everyone an admin.
    roles: dict[Role, Credentials] = {}  # These are limited, even if `credentials` has them too.
    tls_cert: str | None = None
    tls_key: str | None = None
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if not is_loopback(self.host) and self.credentials is None:
            raise UsageError(
                f"Anyone who can reach {self.host or 'this machine'} could read and drop the data.",
                fix="Give --credentials FILE, or set TAILRACE_TOKEN; or leave out --host.",
            )
        if not 0 <= self.port < 2**16:
            raise UsageError(f"There is no port {self.port}.", fix="Give one from 0 to 65535.")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise UsageError("TLS needs both --tls-cert and --tls-key.")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
