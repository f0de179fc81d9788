"""The library inside an event loop."""

import asyncio
from threading import Thread

import pytest

import tailrace

WATTS = "SELECT watts FROM readings EMIT CHANGES"
SCRIPT = "CREATE STREAM readings (watts INT) WITH (kafka_topic='r', value_format='JSON')"


@pytest.fixture(params=[None, "named"])
def rows_of(request, tmp_path):
    with tailrace.connect(request.param and tmp_path) as db:
        db.execute(SCRIPT)
        yield db, db.subscribe(WATTS, name=request.param)


def test_awaited_inserts_keep_their_order_and_leave_the_loop_free(rows_of):
    db, rows = rows_of

    async def main():
        with db.engine.lock:  # The engine is busy, and the loop still runs.
            inserts = asyncio.gather(
                *(db.insert_async("readings", {"watts": n}) for n in range(30))
            )
            await asyncio.sleep(0)
            assert not inserts.done()
        await inserts
        with pytest.raises(tailrace.UsageError, match="no stream or table nowhere"):
            await db.insert_async("nowhere", {})

    asyncio.run(main())
    assert [row["WATTS"] for row in rows.poll()] == list(range(30))


def test_timeouts_end_nothing_and_lose_no_row(rows_of):
    db, rows = rows_of

    def produce():
        for n in range(200):
            db.insert("readings", {"watts": n})
        db.finish()

    async def main():
        seen, iterator = [], aiter(rows)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(iterator), 0.001)
        (producer := Thread(target=produce)).start()
        async with rows:
            for attempt in range(10**6):
                try:
                    seen.append(await asyncio.wait_for(anext(iterator), 1e-5 * (attempt % 50)))
                except TimeoutError:
                    continue
                except StopAsyncIteration:
                    break
        producer.join()
        return seen

    assert [row["WATTS"] for row in asyncio.run(main())] == list(range(200))
