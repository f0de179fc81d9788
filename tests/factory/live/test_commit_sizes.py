"""How a long upload is cut into commits."""

import asyncio

import pytest

from tailrace.factory.live.routes import _in_commits
from tailrace.server.bodies import Lines


@pytest.mark.parametrize(
    ("factories", "count", "sizes"),
    [
        (1, 1, [1]),
        (3, 999, [999]),
        (3, 1001, [501, 500]),
        (120, 2402, [1201, 1201]),
        (5000, 40_000, [10_000] * 4),
    ],
)
def test_commits_are_equal_and_grow_with_the_fleet_up_to_a_limit(factories, count, sizes):
    lines = [b'{"factory_id": "f%d", "n": %d}' % (n % factories, n) for n in range(count)]
    commits = _in_commits(b"\n".join(lines) + b"\n")
    assert list(map(len, commits)) == sizes
    assert [line for commit in commits for line in commit] == lines


@pytest.mark.parametrize(
    ("ends", "ahead_bytes", "seconds", "lines"),
    [(True, 100, 60, 9), (False, 8, 60, 4), (False, 100, 0.01, 9)],
)
def test_lines_gather_until_the_end_the_read_ahead_or_the_time(ends, ahead_bytes, seconds, lines):
    async def body():
        for _ in range(9):
            await asyncio.sleep(0)
            yield b"a\n"
        if not ends:
            await asyncio.Event().wait()

    async def gathered():
        upload = Lines(body(), 10, ahead_bytes)
        await asyncio.wait_for(upload.gather(seconds), 20)
        return await upload.take(ahead_bytes)

    assert asyncio.run(gathered()) == b"a\n" * lines
