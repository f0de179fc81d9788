"""MQTT into a data folder: a message is acknowledged only once it has been committed."""

import os
from collections.abc import Callable
from functools import partial
from hashlib import sha256

from tailrace.connectors.mqtt.intake import Delivery
from tailrace.connectors.mqtt.source import MqttInput
from tailrace.driver.deliveries import take_delivery
from tailrace.driver.retries import Retries, committed_once
from tailrace.engine.engine import Engine


class Subscription:
    def __init__(self, engine: Engine, topic: str, location: str) -> None:
        self.input = MqttInput(location)
        self._engine, self._topic = engine, topic
        notes, address = engine.backend.metadata, self.input.address
        folder_id = notes.setdefault("folder id", os.urandom(16).hex())
        # A session keeps its subscriptions, so each filter has its own. A broker may move.
        digest = sha256(ascii((folder_id, topic, address.topic)).encode()).hexdigest()
        self.client_id = address.client_id or f"tailrace{digest[:15]}"
        self._key = "mqtt", address.broker, self.client_id

    def connect(self) -> None:
        with self._engine.transaction() as engine:
            notes = {
                key[3:]: note
                for key, note in engine.backend.metadata.items()
                if key[:3] == self._key
            }
        self.input.connect(self.client_id, notes.get)

    def read(self, is_stopped: Callable[[], bool], retries: Retries) -> None:
        """A delivery stays in hand, and unacknowledged, until it has been committed."""
        deliveries = self.input.deliveries(is_stopped)

        def receive_anew() -> Delivery | None:
            """The subscriber mends a lost connection itself. This is for when it has failed."""
            nonlocal deliveries
            self.input.close()
            self.connect()
            deliveries = self.input.deliveries(is_stopped)
            return None

        while not is_stopped():
            if delivery := retries.run(lambda: next(deliveries, None), receive_anew):
                take = partial(self._take, delivery=delivery)
                retries.run(committed_once(self._engine, self.client_id, take))
        next(deliveries, None)  # This acknowledges the last one.

    def _take(self, engine: Engine, delivery: Delivery) -> None:
        take_delivery(engine.dataflow, self._topic, self.input.name, delivery)
        for key, note in delivery.notes.items():
            if note is None:
                engine.backend.metadata.pop((*self._key, *key), None)
            else:
                engine.backend.metadata[*self._key, *key] = note
