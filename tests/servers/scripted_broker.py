"""A broker that misbehaves in the ways that mosquitto cannot be made to."""

import socketserver
from contextlib import contextmanager, suppress
from threading import Thread

from servers.process import HOST

CONNECT, PUBLISH, SUBSCRIBE, DISCONNECT = 1, 3, 8, 14


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, IndexError):
            while self._answer(*self._packet()):
                pass

    def _packet(self):
        kind, size, shift = self.rfile.read(1)[0] >> 4, 0, 0
        while True:
            byte = self.rfile.read(1)[0]
            size, shift = size | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return kind, self.rfile.read(size)

    def _answer(self, kind, body):
        broker = self.server
        if kind == CONNECT:
            broker.versions.append(body[6])
            self.is_v5 = body[6] == 5
            if self.is_v5 and not broker.speaks_v5:
                self._send(0x20, b"\0\1")
                return False
            self._send(0x20, b"\0\0" + b"\0" * self.is_v5)
        elif kind == SUBSCRIBE:
            self._send(0x90, body[:2] + b"\0" * self.is_v5 + bytes([broker.grant]))
        elif kind == PUBLISH:
            at = 2 + int.from_bytes(body[:2])
            payload = body[at + 2 + self.is_v5 :]
            broker.received.append(payload)
            if payload == broker.hangs_up_on:
                return False
            if broker.acknowledges:
                self._send(0x40, body[at : at + 2])
        return kind != DISCONNECT

    def _send(self, head, body):
        self.wfile.write(bytes([head, len(body)]) + body)


@contextmanager
def scripted_broker(*, speaks_v5=True, acknowledges=True, grant=1, hangs_up_on=None):
    with socketserver.ThreadingTCPServer((HOST, 0), _Connection) as broker:
        broker.daemon_threads = True
        broker.speaks_v5, broker.acknowledges = speaks_v5, acknowledges
        broker.grant, broker.hangs_up_on = grant, hangs_up_on
        broker.versions, broker.received = [], []
        broker.url = f"mqtt://{HOST}:{broker.server_address[1]}"
        Thread(target=broker.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield broker
        finally:
            broker.shutdown()
