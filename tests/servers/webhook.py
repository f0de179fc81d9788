"""An HTTP server that keeps what is posted to it, and answers as a test tells it to."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from servers.process import wait_until


class Webhook:
    def __init__(self):
        self.calls = []  # The body of each request, taken or not.
        self.taken = []
        self.headers = []  # Of each request.
        self.status_for = lambda body: self.status
        self.answers = []  # A status and headers for each of the next requests. Then `status`.
        self.status = 200
        self.is_answering = Event()
        self.is_answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hook = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/secret-path"
        Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()

    def rows(self, count=0):
        """Wait until it has taken so many rows, and return all that it has."""

        def taken():
            return [row for body in self.taken for row in body.get("alerts", [body])]

        wait_until(lambda: len(taken()) >= count)
        return taken()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server.hook
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook.calls.append(body)
        hook.headers.append(self.headers)
        hook.is_answering.wait()
        status, headers = hook.answers.pop(0) if hook.answers else (hook.status_for(body), {})
        if status == 200:
            hook.taken.append(body)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
