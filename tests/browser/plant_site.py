"""The tests' end of stage.py. As in factory/plant.py, times are seconds after 10:00 UTC."""

import json
import sys
from hashlib import sha256
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from factory.plant import at, encoded, message, ms
from servers.process import HOST
from servers.tailrace import Tailrace

PNG = bytes.fromhex(  # One pixel.
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000000d49444154"
    "78da63fccfc0500f000485018084a98c210000000049454e44ae426082"
)


class Site(Tailrace):
    def __init__(self, folder, history=(), now=0, **more):
        """`history` is messages, each with its time."""
        super().__init__(folder, **more)
        stage = str(Path(__file__).with_name("stage.py"))
        self.command = [sys.executable, stage, "--data", str(self.data)]
        self.now = now
        (folder / "clock").write_text(str(ms(now)))
        (folder / "history.jsonl").write_bytes(b"\n".join(encoded(*(it for _, it in history))))

    def api(self, path):
        status, body = self.call(f"/factory/api/{path}")
        assert status == 200, body
        return body

    def send(self, *messages):
        status, receipt = self.call("/factory/messages", b"\n".join(encoded(*messages)))
        assert status == 200, receipt
        return receipt

    def wait_until(self, second):
        """Stop at least once a minute on the way, so that no refresh is left out."""
        for step in (*range(self.now + 60, second, 60), second):
            assert self.call("/clock", str(ms(step)).encode())[0] == 200
        self.now = second

    def upload(self, second, event_type, factory="north", image=PNG):
        """Do what a camera does, and return the image's key."""
        facts = {"content_type": "image/png", "size_bytes": len(image), "event_type": event_type}
        facts["sha256"] = sha256(image).hexdigest()
        origin = {"factory_id": factory, "node_id": "pi", "source_timestamp": at(second)}
        asked = facts | origin | {"filename": f"{ms(second)}.png"}
        status, grant = self.call("/image-snapshot/presign", asked)
        assert status == 200, grant
        connection = HTTPConnection(HOST, self.port)
        connection.request(
            "PUT", urlsplit(grant["upload_url"]).path, image, grant["required_headers"]
        )
        assert connection.getresponse().status == 200
        connection.close()
        self.send(message("image_snapshot", second, facts | {"s3_key": grant["s3_key"]}, factory))
        return grant["s3_key"]


def next_frame(events):
    """Return the next frame of an open stream, or None at its end."""
    line = events.readline()
    events.readline()
    return json.loads(line.removeprefix(b"data: ")) if line else None
