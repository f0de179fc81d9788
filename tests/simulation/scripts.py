"""A generated script, and the helper that the kinds of query in `kinds.py` write it with.

Every stream and table has a key `k` and a BIGINT `v`, so that any query can read any other.
"""

import re
from typing import NamedTuple


class Statement(NamedTuple):
    """It declares the source `target`, or else it starts a query that writes to it."""

    target: str
    shape: str  # "stream", "table" or "windows", which is a windowed table.
    head: str
    select: str = ""
    reads: tuple[str, ...] = ()

    @property
    def sql(self):
        return f"{self.head} {self.select}".strip() + ";"

    @property
    def is_insert(self):
        return self.head.startswith("INSERT")


class Script(NamedTuple):
    sources: tuple[Statement, ...]
    queries: tuple[Statement, ...]

    @property
    def sql(self):
        return sql_of(self.sources + self.queries)

    @property
    def shapes(self):
        return {each.target: each.shape for each in self.sources + self.queries}

    @property
    def targets(self):
        return list(dict.fromkeys(each.target for each in self.queries))

    @property
    def merged_once(self):
        """The streams that queries write to, and that drop repeats."""
        return {s.target for s in self.sources if "deduplicate_by" in s.head} & set(self.targets)

    @property
    def query_ids(self):
        prefixes = {"stream": "CSAS", "table": "CTAS", "windows": "CTAS"}
        return [
            f"INSERTQUERY_{n}" if each.is_insert else f"{prefixes[each.shape]}_{each.target}_{n}"
            for n, each in enumerate(self.queries)
        ]

    def downstream(self, names):
        """Return these names, and those of all that is derived from them."""
        found = set(names)
        while more := {q.target for q in self.queries if found.intersection(q.reads)} - found:
            found |= more
        return found

    def rewritten(self, pattern, text):
        """Return the script with each match of a regular expression replaced."""

        def rewrite(each):
            head, select = (re.sub(pattern, text, part) for part in (each.head, each.select))
            return each._replace(head=head, select=select)

        return Script(tuple(map(rewrite, self.sources)), tuple(map(rewrite, self.queries)))

    def without(self, statement):
        """Return the script without a statement, and without the queries that then cannot start."""
        gone = set() if statement.is_insert else {statement.target}
        queries = []
        for query in self.queries:
            if query != statement and gone.isdisjoint([query.target, *query.reads]):
                queries.append(query)
            elif not query.is_insert:
                gone.add(query.target)
        return Script(tuple(each for each in self.sources if each != statement), tuple(queries))


def sql_of(statements):
    return "\n".join(each.sql for each in statements)


class Draft:
    """A script that is being written. Asking for a source declares one if there is need."""

    def __init__(self, random):
        self.random = random
        self.script = Script((), ())

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, chance, text):
        return text if self.random.random() < chance else ""

    def seconds(self, *choices):
        return f"{self.pick(*choices)} SECONDS"

    def named(self, shape, *others):
        """Return the names that have a shape, but for some others."""
        shapes = self.script.shapes
        return [name for name in shapes if shapes[name] == shape and name not in others]

    def stream(self, *others):
        return self._recent(self.named("stream", *others)) or self._declare_stream()

    def table(self, *others):
        return self._recent(self.named("table", *others)) or self._declare_table()

    def create(self, shape, select, *reads):
        name = f"q{len(self.script.queries)}"
        head = f"CREATE {'STREAM' if shape == 'stream' else 'TABLE'} {name} AS"
        return self.add(Statement(name, shape, head, select, reads))

    def add(self, query):
        self.script = self.script._replace(queries=(*self.script.queries, query))
        return query.target

    def declare(self, shape, columns, *properties, topic=None):
        name = f"{shape[0]}{len(self.script.sources)}"
        listed = ", ".join(
            filter(None, [f"kafka_topic='{topic or name}'", "format='JSON'", *properties])
        )
        head = f"CREATE {shape.upper()} {name} ({columns}) WITH ({listed})"
        sources = (*self.script.sources, Statement(name, shape, head))
        self.script = self.script._replace(sources=sources)
        return name

    def _recent(self, names):
        """The newest is the likeliest, which makes chains."""
        if names and self.random.random() < 0.9:
            return self.pick(names[-1], self.pick(*names))
        return None

    def _declare_stream(self):
        span = self.maybe(0.5, f", deduplicate_for='{self.seconds(3, 20)}'")
        return self.declare(
            "stream",
            "k STRING KEY, v BIGINT, ts BIGINT",
            self.maybe(0.9, "timestamp='ts'"),
            self.maybe(0.25, f"deduplicate_by='{self.pick('k, ts', 'k, v')}'{span}"),
            self.maybe(0.2, f"max_future='{self.pick('5 SECONDS', '2 MINUTES', 'NONE')}'"),
            self.maybe(0.1, "partitions=3"),
        )

    def _declare_table(self):
        columns = "k STRING PRIMARY KEY, v BIGINT, ts BIGINT"
        return self.declare("table", columns, self.maybe(0.6, "timestamp='ts'"))
