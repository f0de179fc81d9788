"""Feed a file to the library as lists of dicts: insert.py SCRIPT TOPIC=FILE BATCH_ROWS OUTPUT

It prints the seconds and CPU seconds spent in `insert`, `finish` and `poll`. Reading the file and
writing the answer are the caller's work, so they are not timed.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

import tailrace

CHUNK_ROWS = 10_000


class Stopwatch:
    seconds = cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start, cpu_start = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - start
        self.cpu_seconds += time.process_time() - cpu_start


def main(script: str, binding: str, batch_rows: int, output: str) -> None:
    topic, _, path = binding.partition("=")
    definitions, _, query = Path(script).read_text().rstrip("; \n").rpartition(";")
    stopwatch, decoder, encoder = Stopwatch(), msgspec.json.Decoder(), msgspec.json.Encoder()
    with tailrace.connect() as db, open(path, "rb") as lines, open(output, "wb") as answer:
        db.execute(f"{definitions};")
        results = db.subscribe(f"{query};")
        while rows := decoder.decode_lines(b"".join(islice(lines, CHUNK_ROWS))):
            batches = [rows[at : at + batch_rows] for at in range(0, len(rows), batch_rows)]
            with stopwatch.running():
                for batch in batches:
                    db.insert(topic, batch)
                closed = results.poll()
            answer.write(encoder.encode_lines(closed))
        with stopwatch.running():
            db.finish()
            closed = results.poll()
        answer.write(encoder.encode_lines(closed))
    print(stopwatch.seconds, stopwatch.cpu_seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
