"""The data processor's function.

Besides a bare message and the refresh, it takes two events of the Terraform module's: a message
as the IoT rule wraps it, and the queue's records when processed objects are written in batches.
"""

from base64 import b64decode
from typing import Any, cast

from tailrace.factory.alerts.dispatcher import Dispatcher
from tailrace.factory.aws.batches import BothLayouts
from tailrace.factory.aws.fleet import function_settings
from tailrace.factory.aws.stores import function_stores
from tailrace.factory.contract.latest import REFRESH
from tailrace.factory.contract.times import system_clock
from tailrace.factory.processor.processor import Delivery, Processor
from tailrace.factory.processor.writes import snapshot_object


def handler(event: Any, context: object = None) -> dict[str, Any]:
    stores, settings, now_ms = function_stores(), function_settings(), system_clock()
    objects, processor = cast(BothLayouts, stores.objects), Processor(stores, settings)
    keys = event.keys() if isinstance(event, dict) else ()
    if keys == {"Records"} and objects.queue_url:
        batches = objects.write_batches(record["body"] for record in event["Records"])
        return {"status": "ok", "batches": batches}
    if keys == {"mqtt_topic", "body_base64"}:  # The rule makes both keys, so no device can.
        event = Delivery.on_topic(event["mqtt_topic"], b64decode(event["body_base64"]))
    answer, outcome = processor.handle(event, now_ms)
    # A late danger is in no snapshot, so the alerts function would never hear of it.
    dispatcher = Dispatcher(stores.table, settings, queues_all=True)
    dispatcher.on_late(outcome.late, outcome.latest, now_ms)
    if objects.queue_url:  # Only a single object wakes that function: when needed, and each minute.
        told = dispatcher.on_snapshots(outcome.snapshots, may_have_gaps=True)
        waking = (it for it in outcome.snapshots if told.has_queued or it.updated_by == REFRESH)
        objects.stored.put(dict(map(snapshot_object, waking)))
    return answer
