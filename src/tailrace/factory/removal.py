"""Deletes all that the stores hold of one factory."""

from msgspec import json

from tailrace.factory.alerts.courier import Parcel
from tailrace.factory.graph.pending import marked
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Stores


def remove_factory(stores: Stores, settings: Settings, factory_id: str) -> None:
    """The factory stays listed until the last step, so a removal that fails can be run again."""
    table = stores.table
    for folder in layout.factory_folders(settings.s3_output_prefix, factory_id):
        stores.objects.erase(folder)
    with stores.batch():
        for bucket, item in marked(table, None).items():
            if bucket.factory_id == factory_id:
                table.remove(item)
        for alert in list(table.query(layout.alert_log_pk(factory_id), layout.RAISED)):
            if copy := table.get(layout.ALERT_LOG, alert.sk):
                table.remove(copy)
        for item in list(table.query(layout.UNSENT_ALERTS, layout.RAISED)):
            if json.decode(item.body, type=Parcel).alert.factory_id == factory_id:
                table.remove(item)
        for pk_of in (layout.alert_log_pk, layout.cooldown_pk, layout.factory_pk):
            table.erase(pk_of(factory_id))
        if listing := table.get(layout.FACTORIES, layout.FACTORY + factory_id):
            table.remove(listing)
    stores.shrink()
