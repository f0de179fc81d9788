"""The table on DynamoDB.

Every read is consistent. DynamoDB goes on returning an expired item for up to days, so reads and
conditions check `ttl` themselves.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import random
from time import sleep
from typing import Any

from boto3 import Session
from msgspec import json

from tailrace import StorageError
from tailrace.factory.aws.attributes import Typed, from_attributes, to_attributes
from tailrace.factory.aws.clients import connect, explained
from tailrace.factory.contract.times import Clock
from tailrace.factory.stores.interfaces import LAST_KEY, Item

_ITEMS_PER_BATCH = 25
_WAITS_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class DynamoTable:
    def __init__(self, name: str, session: Session, clock: Clock, write_lag_ms: int) -> None:
        self.name, self.write_lag_ms, self._clock = name, write_lag_ms, clock
        self.client = connect("dynamodb", session)
        self.client.meta.events.register("before-parse.dynamodb", _parse_quickly)
        self._subject = f"The table {name}"

    def get(self, pk: str, sk: str) -> Item | None:
        with explained(self._subject):
            found = self.client.get_item(TableName=self.name, Key=_key(pk, sk), ConsistentRead=True)
        item = from_attributes(found["Item"]) if "Item" in found else None
        return item if item and self._is_live(item) else None

    def query(
        self,
        pk: str,
        prefix: str,
        first: str = "",
        last: str = LAST_KEY,
        *,
        descending: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        if first > last:  # An error to DynamoDB.
            return iter(())
        values = {":pk": pk, ":first": prefix + first, ":last": prefix + last}
        request = {
            "KeyConditionExpression": "pk = :pk AND sk BETWEEN :first AND :last",
            "ExpressionAttributeValues": {name: {"S": it} for name, it in values.items()},
            "ScanIndexForward": not descending,
        } | ({"Limit": limit} if limit else {})
        return islice(filter(self._is_live, self._all_pages(request)), limit)

    def put(self, items: Sequence[Item]) -> None:
        unique = list({(it.pk, it.sk): it for it in items}.values())  # A batch takes no key twice.
        for start in range(0, len(unique), _ITEMS_PER_BATCH):
            some = unique[start : start + _ITEMS_PER_BATCH]
            self._write_batch([{"PutRequest": {"Item": to_attributes(it)}} for it in some])

    def swap(self, item: Item) -> bool:
        values = {":now": {"N": str(self._clock() // 1000)}}
        if item.revision:
            condition = "revision = :revision AND (attribute_not_exists(#ttl) OR #ttl > :now)"
            values[":revision"] = {"N": str(item.revision)}
        else:
            condition = "attribute_not_exists(revision) OR #ttl <= :now"
        return self._conditionally(
            self.client.put_item,
            Item=to_attributes(item) | {"revision": {"N": str(item.revision + 1)}},
            ConditionExpression=condition,
            ExpressionAttributeNames={"#ttl": "ttl"},
            ExpressionAttributeValues=values,
        )

    def remove(self, item: Item) -> None:
        self._conditionally(
            self.client.delete_item,
            Key=_key(item.pk, item.sk),
            ConditionExpression="revision = :revision",
            ExpressionAttributeValues={":revision": {"N": str(item.revision)}},
        )

    def erase(self, pk: str) -> None:
        request = {
            "KeyConditionExpression": "pk = :pk",
            "ExpressionAttributeValues": {":pk": {"S": pk}},
        }
        items = self._all_pages(request)
        while some := list(islice(items, _ITEMS_PER_BATCH)):
            self._write_batch([{"DeleteRequest": {"Key": _key(pk, it.sk)}} for it in some])

    def _all_pages(self, request: dict[str, Any]) -> Iterator[Item]:
        while True:
            with explained(self._subject):
                page = self.client.query(TableName=self.name, ConsistentRead=True, **request)
            yield from map(from_attributes, page["Items"])
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]

    def _write_batch(self, requests: list[Typed]) -> None:
        """A throttled batch succeeds in part, and boto3 does not retry the rest."""
        waits = iter(_WAITS_SECONDS)
        while True:
            with explained(self._subject):
                answer = self.client.batch_write_item(RequestItems={self.name: requests})
            if not (requests := answer.get("UnprocessedItems", {}).get(self.name)):
                return
            if (seconds := next(waits, None)) is None:
                cause = f"{self._subject} is throttled, and left {len(requests)} items unwritten."
                raise StorageError(cause, fix="Retry.")
            sleep(seconds * random())

    def _conditionally(self, call: Callable[..., object], **request: object) -> bool:
        with explained(self._subject):
            try:
                call(TableName=self.name, **request)
            except self.client.exceptions.ConditionalCheckFailedException:
                return False
        return True

    def _is_live(self, item: Item) -> bool:
        return item.ttl is None or item.ttl > self._clock() // 1000


def _key(pk: str, sk: str) -> Typed:
    return {"pk": {"S": pk}, "sk": {"S": sk}}


def _parse_quickly(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """An answer is already in its final shape. botocore's walk over a bucket's items would take
    several times as long as their rollup."""
    if response_dict["status_code"] == 200:
        customized_response_dict.update(json.decode(response_dict["body"]))
        response_dict["body"] = b"{}"
