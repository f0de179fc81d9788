"""The alert dispatcher's function, which S3 calls for each new snapshot object.

Alerts wait in the table. The refresh's snapshot, each minute, retries those that a webhook has not
taken; a healthy factory's other snapshots cost no request of the table.
"""

import logging
import os
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

from msgspec import MsgspecError, json, structs

from tailrace import DataError, UsageError
from tailrace.factory.alerts.courier import Courier
from tailrace.factory.alerts.dispatcher import Dispatcher
from tailrace.factory.aws.clients import connect, explained
from tailrace.factory.aws.stores import function_stores
from tailrace.factory.contract.latest import REFRESH, Latest
from tailrace.factory.contract.times import system_clock
from tailrace.factory.settings import Settings, load_settings
from tailrace.http_client import is_web_url

log = logging.getLogger(__name__)

_SECRET_KEPT_MS = 300_000


def handler(event: dict[str, Any], context: object = None) -> dict[str, Any]:
    table, settings = function_stores().table, load_settings()
    keys = [unquote_plus(it["s3"]["object"]["key"]) for it in event.get("Records", ())]
    # In a large fleet, one trigger covers all processed objects.
    snapshots = [_snapshot(key) for key in keys if key.split("/")[2:3] == ["state_snapshot"]]
    if keys and all(map(_is_quiet, snapshots)):
        return {"status": "ok", "raised": 0}
    # Queued before the secret is read, so that a wrong secret delays alerts and loses none.
    told = Dispatcher(table, settings, queues_all=True).on_snapshots(snapshots, may_have_gaps=True)
    Courier(table, _with_webhooks(settings)).deliver(drops_unaddressed=True)
    return {"status": "ok", "raised": len(told.logged)}


def _is_quiet(snapshot: Latest) -> bool:
    return snapshot.updated_by != REFRESH and not snapshot.alerts


def _snapshot(key: str) -> Latest:
    if (body := function_stores().objects.get(key)) is None:
        raise DataError(f"There is no object {key}.")
    try:
        return json.decode(body, type=Latest)
    except MsgspecError as error:
        raise DataError(f"The object {key} is no snapshot: {error}.") from None


def _with_webhooks(settings: Settings) -> Settings:
    if not (secret_id := os.environ.get("ALERT_WEBHOOK_SECRET_ID")):
        return settings
    urls = _webhooks(secret_id, system_clock() // _SECRET_KEPT_MS)
    return structs.replace(settings, alert_webhook_url=urls.get("*"), alert_webhook_urls=urls)


@lru_cache(maxsize=1)
def _webhooks(secret_id: str, period: int) -> dict[str, str]:
    """Read the secret once in each period. No error quotes it."""
    client = connect("secretsmanager")
    with explained(f"The secret {secret_id}"):
        try:
            text = client.get_secret_value(SecretId=secret_id).get("SecretString", "")
        except client.exceptions.ResourceNotFoundException:
            log.warning("The secret %s has no value, so alerts are only logged.", secret_id)
            return {}
    try:
        urls = json.decode(text, type=dict[str, str])
    except MsgspecError:
        urls = {"*": text.strip()}
    if not all(map(is_web_url, urls.values())):
        fix = 'Store one URL, or JSON such as {"factory-a": URL, "*": URL}.'
        raise UsageError(f"The secret {secret_id} holds something that is no URL.", fix=fix)
    return urls
