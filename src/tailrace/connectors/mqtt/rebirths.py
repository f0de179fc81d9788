"""Asks Sparkplug nodes to send their births again, as a host application does.

The requests go over a connection of their own. A broker may hang up on a client that is not allowed
to publish, and that must not interrupt the subscription.
"""

from math import inf
from threading import Thread
from time import monotonic, time_ns

from msgspec.structs import replace
from paho.mqtt.client import topic_matches_sub

from tailrace.connectors.mqtt.address import MqttAddress, topic_fault
from tailrace.connectors.mqtt.link import Link, MqttError, log
from tailrace.connectors.mqtt.session import Session
from tailrace.formats.signals.sparkplug_wire import rebirth_request
from tailrace.formats.sparkplug_nodes import Nodes

_LOOK_SECONDS = 0.5
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 10.0, 3600.0  # Between two requests to one node.
_TIMEOUT_SECONDS = 10.0


class Rebirths:
    def __init__(self, address: MqttAddress) -> None:
        self.nodes = Nodes()
        self._address, self._looked_at = address, -inf
        self._waits: dict[str, tuple[float, float]] = {}  # When a node's wait ends, and its length.
        self._sending: Thread | None = None

    def send_due(self) -> None:
        """This does not wait for the broker."""
        now = monotonic()
        if now - self._looked_at < _LOOK_SECONDS or (self._sending and self._sending.is_alive()):
            return
        self._looked_at = now
        if nodes := self.due(now):
            self._sending = Thread(target=self._send, args=[nodes], name="rebirths", daemon=True)
            self._sending.start()

    def due(self, now: float) -> list[str]:
        """Return the nodes to ask now. The wait doubles for one that has to be asked again."""
        nodes, waits = self.nodes, self._waits
        for node in [n for n, (end, _) in waits.items() if now > end + _LONGEST_WAIT_SECONDS]:
            del waits[node]
        nodes.unknown.update(filter(self._gets_all_of, nodes.with_gap))
        nodes.with_gap.clear()
        if self._address.rebirth == "no":
            nodes.unknown.clear()
        due = [node for node in nodes.unknown if node not in waits or now >= waits[node][0]]
        for node in due:
            seconds = 2 * waits[node][1] if node in waits else _FIRST_WAIT_SECONDS
            seconds = min(seconds, _LONGEST_WAIT_SECONDS)
            waits[node] = now + seconds, seconds
            nodes.unknown.remove(node)
        return due

    def _gets_all_of(self, node: str) -> bool:
        """If the subscription leaves some of a node's messages out, gaps are to be expected."""
        topics = _topic(node, "NBIRTH"), _topic(node, "DDATA") + "/any"
        return all(topic_matches_sub(self._address.topic, topic) for topic in topics)

    def _send(self, nodes: list[str]) -> None:
        topics = (_topic(node, "NCMD") for node in nodes)
        usable = [topic for topic in topics if not topic_fault(topic, wildcards=False)]
        try:
            _Requests(replace(self._address, client_id=None), usable).close()
        except MqttError as error:
            log.warning("Cannot ask Sparkplug nodes for their births. %s", error.cause)


class _Requests(Link):
    """A connection that publishes a request on each topic, at QoS 0 as Sparkplug demands."""

    def __init__(self, address: MqttAddress, topics: list[str]) -> None:
        self._topics = topics
        super().__init__(address, None, _TIMEOUT_SECONDS)

    def _open(self) -> Session:
        session = Session(self.address, self.client_id, is_v5=self._is_v5, is_persistent=False)
        session.open(self._tls, self._timeout_seconds)
        return session

    def _begin(self, session: Session) -> None:
        while self._topics:
            session.publish(self._topics.pop(), rebirth_request(time_ns() // 10**6))
        self._await(session, lambda: not session.wire.unsent)

    def _work(self, session: Session) -> float:
        return inf

    def _end(self, error: OSError) -> None:
        return


def _topic(node: str, kind: str) -> str:
    group, name = node.split("/")
    return f"spBv1.0/{group}/{kind}/{name}"
