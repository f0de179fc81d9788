"""The dashboard over the real pipeline and server, on a clock that only `POST /clock` moves.

Beside the data folder, `clock` holds the time, and `history.jsonl` what has happened so far.
"""

from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path

from starlette.routing import Route

import tailrace
from tailrace.cli.serve import add_server_options, server_settings
from tailrace.factory.dashboard.api import routes
from tailrace.factory.live.hub import Live
from tailrace.factory.live.routes import intake_routes
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.settings import Settings
from tailrace.factory.stores.embedded import open_embedded
from tailrace.server.app import create_app
from tailrace.server.hosting import serve
from tailrace.serving import json_reply, service_of


class Clock:
    def __init__(self, path):
        self.path, self.now_ms = path, int(path.read_text())

    def __call__(self):
        return self.now_ms

    def set(self, now_ms):
        self.now_ms = now_ms
        self.path.write_text(str(now_ms))


class Staged(Live):
    async def move_clock(self, request):
        """Answer once all that is due by the new time has been done."""
        self.clock.set(int(await request.body()))
        while await service_of(request).in_thread(self._tick) == 0:
            pass
        return json_reply({})


def main():
    parser = ArgumentParser()
    parser.add_argument("--data", type=Path)
    add_server_options(parser)
    options = parser.parse_args()
    clock, settings = Clock(options.data.with_name("clock")), Settings(allowed_factory_ids=("*",))
    stores = open_embedded(options.data, clock=clock)
    with closing(stores), tailrace.connect(options.data) as db:
        live = Staged(Pipeline(stores, settings, wall_clock=clock), lambda changes: None, clock)
        if not live.reader.factory_ids():
            live.replay(options.data.with_name("history.jsonl").read_bytes().splitlines())
        own = [*intake_routes(live), Route("/clock", live.move_clock, methods=["POST"])]
        serve(create_app(db, server_settings(options), [*own, *routes(live)]), alongside=[live])


if __name__ == "__main__":
    main()
