"""A slow hash is paid once for each password, and never in the event loop."""

import asyncio
from base64 import b64encode
from threading import Event

import pytest

from tailrace.model.errors import UsageError
from tailrace.server import hashes
from tailrace.server.credentials import Credentials, read_credentials
from tailrace.server.replies import Refusal
from tailrace.server.roles import Role


@pytest.fixture
def hashed(monkeypatch):
    """The passwords that have been hashed, by a quick stand-in."""
    seen = []
    monkeypatch.setattr(hashes, "_slow_digest", lambda it, _: seen.append(it) or it.ljust(32))
    return seen


def ana():
    entry = hashes.parse_entry(hashes.password_entry("ana", b"right", "read"))
    return Credentials(tokens=["token"], hashed=[entry])


def basic(login):
    return b"Basic " + b64encode(login)


def test_each_password_is_hashed_once(hashed):
    credentials, logins = ana(), [b"ana:right", b"ana:wrong", b"bob:right"] * 20
    hashed.clear()

    async def ask():
        return await asyncio.gather(*(credentials.role(basic(each)) for each in logins))

    for _ in range(2):
        assert asyncio.run(ask()) == [Role.READ, None, None] * 20
    assert hashed == [b"right", b"wrong", b"right"]


def test_flood_of_guesses_is_refused_and_holds_up_nobody_known(hashed, monkeypatch):
    credentials, release = ana(), Event()

    async def flood():
        await credentials.role(basic(b"ana:right"))
        monkeypatch.setattr(hashes, "_slow_digest", lambda *_: release.wait() and b"")
        guesses = [asyncio.create_task(credentials.role(basic(b"ana:%d" % n))) for n in range(40)]
        try:
            with pytest.raises(Refusal, match="Too many"):
                await guesses[-1]
            assert await credentials.role(basic(b"ana:right")) is Role.READ
            assert await credentials.role(b"Bearer token") is Role.ADMIN
        finally:
            release.set()
        assert (await asyncio.gather(*guesses, return_exceptions=True))[:32] == [None] * 32

    asyncio.run(flood())


@pytest.mark.parametrize("damage", [(":read", ""), (":read", ":root"), ("ana:", ""), ("14", "1")])
def test_damaged_entry_is_refused_and_is_no_admins_password(hashed, tmp_path, damage):
    entry = hashes.password_entry("ana", b"right", "read").replace(*damage, 1)
    (tmp_path / "users").write_text(f"# users\n{entry}\n")
    with pytest.raises(UsageError, match="users:2: This is not NAME:HASH:ROLE"):
        read_credentials(str(tmp_path / "users"), {})
