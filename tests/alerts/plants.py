"""A plant with one stream of temperatures, and a clock that the test moves."""

from tests.durable.hosts import MINUTE, NOW, Host

READINGS = """CREATE STREAM readings (machine STRING KEY, ts BIGINT, temp DOUBLE)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');"""
HOT = "CREATE ALERT a ON readings BY machine WHEN temp > 90 FOR 2 MINUTES CLEAR WHEN temp < 85"
QUIET = "CREATE ALERT a ON readings BY machine WHEN SILENT FOR 5 MINUTES"


class Plant(Host):
    """Times are in minutes from its start. A data folder is opened anew after every step."""

    targets = ()

    def notify(self, name, url):
        self.targets = [*self.targets, (name, url)]
        self.db.notify(name, url)

    def restart(self):
        super().restart()
        for target in self.targets:
            self.db.notify(*target)

    def shown(self, *columns, sql="SHOW ALERTS"):
        return [tuple(row[name] for name in columns) for row in self.query(sql)]

    def watch(self, sql):
        self.rows, self.seen = [], 0
        self.execute(sql)
        self.subscription = None if self.folder else self.subscribe("SELECT * FROM a EMIT CHANGES")

    def at(self, minute):
        self.wait(NOW + int(minute * MINUTE) - self.now_ms)
        if self.folder:
            self.restart()

    def send(self, minute, temp, machine="press"):
        """A punctual reading."""
        self.at(minute)
        self.backlog({minute: temp}, machine)

    def backlog(self, temps, machine="press"):
        rows = [
            {"machine": machine, "ts": NOW + int(m * MINUTE), "temp": t} for m, t in temps.items()
        ]
        self.insert("readings", rows)

    def changes(self):
        """Return the new rows, as their state, two times, and "past" if they are."""
        if self.subscription:
            self.rows += self.subscription.poll()
        else:
            self.rows = self.query("SELECT * FROM a")
        new, self.seen = self.rows[self.seen :], len(self.rows)
        return [
            (row["STATE"], minute_of(row["SINCE"]), minute_of(row["CHANGED_AT"]))
            + ("past",) * row["PAST"]
            for row in new
        ]


def minute_of(moment):
    return (moment - NOW) / MINUTE
