"""From generators and cameras to the graph, through real processes and a real broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256

import pytest
from factory.plant import SECTIONS
from servers.process import wait_until

from tailrace.factory.contract.times import system_clock
from tailrace.factory.edge.generators import fleet, timeline
from tailrace.factory.edge.outbox import Outbox
from tailrace.factory.stores.embedded import open_embedded

BUCKET_MS, BUCKETS = 300_000, 4
SAVES_EACH_CHANGE = ["autosave_interval 1", "autosave_on_changes true"]


class Chain:
    """Generators, outbox, publisher, broker and pipeline."""

    def __init__(self, folder, start_mosquitto, up, edge):
        self.outbox, self._edge = Outbox(folder), edge
        self.broker = start_mosquitto(tls=True, settings=SAVES_EACH_CHANGE)
        self.pipeline = up("--mqtt", self.broker.url())
        self.start_publisher()

    def start_publisher(self):
        self.publisher = self._edge(
            *("publish", "--outbox", self.outbox.root, "--mqtt", self.broker.url()),
            PUBLISHER_BACKOFF_SECONDS=0.1,
            PUBLISHER_MAX_BACKOFF_SECONDS=0.2,
        )

    def kill_publisher(self):
        self.publisher.kill()
        self.publisher.wait()

    def waiting(self):
        return len(list(self.outbox.waiting()))

    def disturb(self, messages, kill, start):
        """Kill a part as the first of these messages are on their way, and generate the rest."""
        third = len(messages) // 3
        with ThreadPoolExecutor(1) as generator:
            writes = [generator.submit(self.outbox.write, it) for it in messages[: 2 * third]]
            writes[third].result()
            wait_until(lambda: self.outbox.get(messages[third]["message_id"]) is None)
            kill()
        for message in messages[2 * third :]:
            self.outbox.write(message)
        start()
        wait_until(lambda: messages[-1]["message_id"] in self.pipeline.message_ids())

    def graph_after(self, messages):
        ids = sorted(it["message_id"] for it in messages)
        wait_until(lambda: not self.waiting() and set(self.pipeline.message_ids()) == set(ids), 40)
        self.pipeline.restart()  # Buckets that gained data are then due, without a minute's wait.
        assert self.pipeline.message_ids() == ids
        last = max(it["source_timestamp"] for it in messages)

        def complete():
            items = [it for it in self.pipeline.show("graph") if it["bucket_start"] <= last]
            counts = [it["quality"]["source_count"] for it in items]
            return counts == [100] * 3 * BUCKETS and items

        return [[it[name] for name in ("pk", "sk", *SECTIONS)] for it in wait_until(complete)]


def test_killing_each_part_in_turn_changes_no_bucket(tmp_path, start_mosquitto, up, edge):
    start_ms = (system_clock() // BUCKET_MS - BUCKETS - 2) * BUCKET_MS
    messages = [it for _, it in timeline(fleet(), start_ms, start_ms + BUCKETS * BUCKET_MS)]
    calm = Chain(tmp_path / "calm", start_mosquitto, up, edge)
    for message in messages:
        calm.outbox.write(message)
    expected = calm.graph_after(messages)

    chain = Chain(tmp_path / "disturbed", start_mosquitto, up, edge)
    faults = [
        (chain.kill_publisher, chain.start_publisher),
        (chain.broker.kill, chain.broker.start),
        (chain.pipeline.kill, chain.pipeline.start),
    ]
    share = len(messages) // len(faults) + 1
    for number, (kill, start) in enumerate(faults):
        chain.disturb(messages[number * share : (number + 1) * share], kill, start)
    assert chain.graph_after(messages) == expected
    assert chain.pipeline.show("refused") == []


@pytest.mark.parametrize(
    ("token", "guard"),
    [
        ("", {}),
        ("camera", {"TAILRACE_TOKEN": "admin", "PRESIGN_SHARED_TOKEN": "camera"}),
        ("camera", {"TAILRACE_TOKEN": "camera", "PRESIGN_SHARED_TOKEN": "camera"}),
        ("admin", {"TAILRACE_TOKEN": "admin"}),
    ],
)
def test_an_image_goes_from_the_camera_to_latest(tmp_path, mosquitto, up, edge, token, guard):
    pipeline = up("--mqtt", mosquitto.url(), environment=guard)
    (camera := tmp_path / "camera").mkdir()
    (camera / "260608094235_event_FALLEN.jpg").write_bytes(image := bytes(range(256)) * 4000)
    outbox = "--once", "--outbox", tmp_path / "outbox"
    presigner = {"PRESIGN_ENDPOINT": f"{pipeline.url}/image-snapshot/presign"}
    upload = edge("upload", *outbox, "--snapshots", camera, PRESIGN_TOKEN=token, **presigner)
    assert upload.wait() == edge("publish", *outbox, "--mqtt", mosquitto.url()).wait() == 0
    [latest] = wait_until(lambda: pipeline.show("latest"))
    snapshot = latest["latest_image_snapshot"]
    assert (snapshot["event_type"], snapshot["sha256"]) == ("FALLEN", sha256(image).hexdigest())
    with closing(open_embedded(pipeline.data, read_only=True)) as stores:
        assert stores.objects.get(snapshot["s3_key"]) == image
