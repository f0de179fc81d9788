"""A new table and bucket on servers that stand in for AWS."""

import os
from functools import cache
from uuid import uuid4

import pytest
from servers.aws import aws_variables


@cache
def session():
    """One for all tests, as each would read boto3's models again."""
    return pytest.importorskip("boto3").Session()


def point_at(monkeypatch, endpoint, **by_service):
    for name in [it for it in os.environ if it.startswith("AWS_")]:
        monkeypatch.delenv(name)
    own = {f"AWS_ENDPOINT_URL_{service.upper()}": url for service, url in by_service.items()}
    for name, value in (aws_variables(endpoint) | own).items():
        monkeypatch.setenv(name, value)


def create_table_and_bucket():
    """Return the name of both."""
    name, tables = f"test-{uuid4()}", session().client("dynamodb")
    tables.create_table(
        TableName=name,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": it, "AttributeType": "S"} for it in ("pk", "sk")],
        KeySchema=[
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
    )
    tables.get_waiter("table_exists").wait(TableName=name, WaiterConfig={"Delay": 0.05})
    session().client("s3").create_bucket(Bucket=name)
    return name


def new_stores(clock, **options):
    name = create_table_and_bucket()
    from tailrace.factory.aws.stores import open_aws

    return open_aws(name, name, clock=clock, session=session(), **options)


def on_moto(request, clock):
    point_at(request.getfixturevalue("monkeypatch"), request.getfixturevalue("moto").url)
    return new_stores(clock)


def on_dynalite_and_minio(request, clock):
    table, bucket = (request.getfixturevalue(it).url for it in ("dynalite", "minio"))
    point_at(request.getfixturevalue("monkeypatch"), table, s3=bucket)
    return new_stores(clock)
