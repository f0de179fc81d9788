"""How many values SIGNALS unpacks in a second of CPU time: `python -m bench.payloads`."""

import json
import struct
from random import Random
from time import process_time

import tailrace

NOW = 1_780_000_000_000
MESSAGES, BATCH, DEVICES, VALUES = 20_000, 1000, 1000, 10
STREAM = """CREATE STREAM signals (device STRING KEY, signal STRING, value DOUBLE, text STRING)
  WITH (kafka_topic='signals', value_format='SIGNALS');"""
chance = Random(1)


def fields():
    return {f"s{n}": round(chance.random() * 100, 2) for n in range(VALUES)}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sparkplug(time_ms, *, is_birth):
    metrics = (
        (b"\x0a\x02" + name.encode()) * is_birth
        + b"\x10%c\x18%b\x69%b" % (alias, varint(time_ms), struct.pack("<d", value))
        for alias, (name, value) in enumerate(fields().items())
    )
    return b"".join(b"\x12%c%b" % (len(metric), metric) for metric in metrics)


def line(device, time_ms):
    values = ",".join(f"{name}={value}" for name, value in fields().items())
    return f"cpu,host=h{device} {values} {time_ms}000000"


KINDS = {
    "flat JSON": lambda device, t: (f"plant/{device}", json.dumps({"ts": t, **fields()}).encode()),
    "nested JSON, local time": lambda device, _: (
        f"tele/{device}/SENSOR",
        json.dumps({"Time": "2026-05-28T21:26:40", "POWER": "ON", "ENERGY": fields()}).encode(),
    ),
    "bare number": lambda device, _: (f"plant/{device}/temp", b"%.2f" % chance.random()),
    "bare word": lambda device, _: (f"plant/{device}/pump", b"ON"),
    "line protocol": lambda device, t: ("telegraf", line(device, t).encode()),
    "Sparkplug B": lambda device, t: (f"spBv1.0/g/NDATA/{device}", sparkplug(t, is_birth=False)),
}


def rate(unpacker, messages):
    started, count = process_time(), 0
    for start in range(0, len(messages), BATCH):
        for topic, payload in messages[start : start + BATCH]:
            unpacker.add(topic, payload, 1, NOW)
        batch = unpacker.take()
        assert not (batch.unreadable or batch.nulled)
        count += len(batch.rows)
    return count / (process_time() - started)


def main():
    with tailrace.connect() as db:
        db.execute(STREAM)
        _, unpacker = db.engine.dataflow.unpacker("signals")
    rate(
        unpacker, [(f"spBv1.0/g/NBIRTH/{n}", sparkplug(NOW, is_birth=True)) for n in range(DEVICES)]
    )
    for name, make in KINDS.items():
        messages = [make(n % DEVICES, NOW - n) for n in range(MESSAGES)]
        print(f"{name:25}{max(rate(unpacker, messages) for _ in range(3)):12,.0f} values/s")


if __name__ == "__main__":
    main()
