"""Opening the stores on AWS. Credentials, region and endpoints are boto3's own settings."""

import os
from functools import cache

from boto3 import Session

from tailrace.factory.aws.batches import BothLayouts
from tailrace.factory.aws.clients import explained
from tailrace.factory.aws.objects import S3Objects, bucket_name
from tailrace.factory.aws.table import DynamoTable
from tailrace.factory.contract.times import Clock, system_clock
from tailrace.factory.stores.interfaces import Stores

_WRITE_LAG_SECONDS = 60  # The processor's timeout.


def open_aws(
    table_name: str,
    bucket: str,
    *,
    clock: Clock = system_clock,
    write_lag_seconds: int = _WRITE_LAG_SECONDS,
    batch_queue_url: str | None = None,
    session: Session | None = None,
) -> Stores:
    """Items expire by `clock`. With a queue, processed objects are written in batches."""
    with explained("Connecting to AWS"):
        session = session or Session()
    table = DynamoTable(table_name, session, clock, write_lag_seconds * 1000)
    stored = S3Objects(bucket, session)

    def close() -> None:
        table.client.close()
        stored.close()

    return Stores(table, BothLayouts(stored, session, batch_queue_url), close=close)


@cache
def function_stores() -> Stores:
    """Return the stores that a function's variables name. They last from one call to the next."""
    return open_aws(
        os.environ.get("DYNAMODB_TABLE_NAME") or "AEGIS-DynamoDB-FactoryStatus",
        bucket_name(),
        write_lag_seconds=int(os.environ.get("WRITE_LAG_SECONDS") or _WRITE_LAG_SECONDS),
        batch_queue_url=os.environ.get("BATCH_QUEUE_URL"),
    )
