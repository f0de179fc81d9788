"""MQTT into a data folder: a message is acknowledged only once it has been committed."""

import os
from collections.abc import Callable
from functools import partial
from hashlib import sha256

from tailrace.connectors.mqtt_input import Delivery, MqttInput
from tailrace.connectors.redeliveries import PAGES, Redeliveries
from tailrace.runtime.connection import Connection
from tailrace.runtime.deliveries import take_delivery
from tailrace.runtime.durable.engine import DurableEngine
from tailrace.runtime.durable.scripts import using


class Subscription:
    def __init__(self, db: Connection, engine: DurableEngine, topic: str, location: str) -> None:
        self.input = MqttInput(location)
        self._db, self._topic = db, topic
        notes, address = engine.notes, self.input.address
        folder_id = notes.setdefault("folder id", os.urandom(16).hex())
        # A session keeps its subscriptions, so each filter has its own. A broker may move.
        digest = sha256(ascii((folder_id, topic, address.topic)).encode()).hexdigest()
        self.client_id = address.client_id or f"tailrace{digest[:15]}"
        self._key = "mqtt", address.broker, self.client_id
        pages = {number: notes.get((*self._key, number), []) for number in range(PAGES)}
        self.input.redeliveries = Redeliveries(notes.get(self._key, 0), pages)

    def read(self, is_stopped: Callable[[], bool]) -> None:
        for delivery in self.input.deliveries(is_stopped):
            pages = self.input.redeliveries.changes()
            with using(self._db) as engine:
                engine.atomically(partial(self._take, engine, delivery, pages))

    def _take(self, engine: DurableEngine, delivery: Delivery, pages: dict[int, list[int]]) -> None:
        take_delivery(engine, self._topic, self.input.name, delivery)
        engine.notes[self._key] = self.input.redeliveries.count
        for number, page in pages.items():
            engine.notes[*self._key, number] = page
