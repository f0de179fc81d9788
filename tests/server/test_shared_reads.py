import asyncio

from tailrace.server.shared_reads import SharedReads


def test_reads_share_a_transaction_and_one_that_fails_or_is_cancelled_harms_no_other():
    transactions = []

    async def transact(work):
        transactions.append(work)
        await asyncio.to_thread(work, None)

    async def divide(*divisors):
        reads = SharedReads(transact)
        futures = [reads.read(lambda _, n=n: 6 // n) for n in divisors]
        futures.pop().cancel()
        return await asyncio.gather(*futures, return_exceptions=True)

    assert (asyncio.run(divide(1, 2, 3, 0)), len(transactions)) == ([6, 3, 2], 1)
    results = asyncio.run(divide(1, 0, 0, 3, 1))
    assert [type(each) for each in results] == [int, ZeroDivisionError, ZeroDivisionError, int]
    assert results[::3] == [6, 2]
