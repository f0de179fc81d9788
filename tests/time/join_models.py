"""Naive joins and table aggregates, over sources L and R with the columns id, ts, ref and v."""

from typing import NamedTuple

from tests.time.cases import DAY, DELETED, Model

OTHER = {"l": "r", "r": "l"}
OUTER_SIDES = {"INNER": "", "LEFT": "l", "RIGHT": "r", "FULL": "lr"}


class Within(NamedTuple):
    before_ms: int
    after_ms: int
    grace_ms: int | None
    idle_ms: int | None = None

    @property
    def sql(self):
        grace = "" if self.grace_ms is None else f" GRACE PERIOD {self.grace_ms} MILLISECONDS"
        grace += f" IDLE TIMEOUT {self.idle_ms} MILLISECONDS" if self.idle_ms else ""
        return f"WITHIN ({self.before_ms} MILLISECONDS, {self.after_ms} MILLISECONDS){grace}"

    @property
    def memory_ms(self):
        span_ms = self.before_ms + self.after_ms
        reach_ms = max(span_ms, DAY) if self.grace_ms is None else span_ms + self.grace_ms
        return max(reach_ms - 1, span_ms)


def joined(key, left, right):
    return {"K": key, "LV": left and left["v"], "RV": right and right["v"]}


def paired(side, own, other):
    """Return a row of a stream-stream join, with its time."""
    row = joined(own["id"], *((own, other) if side == "l" else (other, own)))
    return row | {"T": max(own["ts"], (other or own)["ts"])}


class StreamJoin(Model):
    def __init__(self, kind, within):
        super().__init__()
        self.outer, self.within = OUTER_SIDES[kind], within
        self.kept = {"l": [], "r": []}
        self.held = []  # Unmatched outer rows, with their sides.
        self.overdue = []  # Those that had their NULL row on arrival.
        self.time_ms = -1
        self.newest_ms = {"l": -1, "r": -1}
        self.arrived_ms = 0  # By the clock.

    def insert(self, side, row):
        if row["id"] is None and side in self.outer:  # It can match nothing, and moves no time.
            self.rows.append(paired(side, row, None))
            return
        if not self.admits(row["id"], time_ms=row["ts"]):
            return
        self.arrived_ms = self.now_ms
        self.newest_ms[side] = max(self.newest_ms[side], self.capped(row["ts"]))
        self.time_ms = max(self.time_ms, self.newest_ms[side])
        self.release(self.time_ms)
        self.kept[side].append(row)
        near = [each for each in self.remembered(OTHER[side]) if self.match(side, row, each)]
        closed = [each for each in near if self.is_closed(OTHER[side], each)]
        matches = [each for each in near if each not in closed or each in self.overdue]
        back_ms = self.within.before_ms if side == "l" else self.within.after_ms
        floor_ms = self.newest_ms[OTHER[side]] - self.within.memory_ms
        if row not in self.remembered(side) or closed or row["ts"] - back_ms < floor_ms:
            self.skipped["late"] += 1
        self.rows += [paired(side, row, each) for each in matches]
        self.held = [(held_side, held) for held_side, held in self.held if held not in matches]
        if not matches and side in self.outer:
            if self.within.grace_ms is None or self.is_closed(side, row):
                self.overdue.append(row)
                self.rows.append(paired(side, row, None))
            else:
                self.held.append((side, row))

    def tick(self):
        silence_ms, newest_ms = self.now_ms - self.arrived_ms, max(self.newest_ms.values())
        if self.within.idle_ms and silence_ms >= self.within.idle_ms and newest_ms >= 0:
            self.time_ms = max(self.time_ms, newest_ms + silence_ms)
            self.release(self.time_ms)

    def finish(self):
        self.release(float("inf"))

    def remembered(self, side):
        rows = sorted(self.kept[side], key=lambda row: row["ts"])
        return [row for row in rows if row["ts"] >= self.newest_ms[side] - self.within.memory_ms]

    def match(self, side, own, other):
        left, right = (own, other) if side == "l" else (other, own)
        is_near = -self.within.before_ms <= right["ts"] - left["ts"] <= self.within.after_ms
        return is_near and left["id"] == right["id"]

    def last_match_ms(self, side, row):
        return row["ts"] + (self.within.after_ms if side == "l" else self.within.before_ms)

    def is_closed(self, side, row):
        """With a grace period, an outer row takes no match once it may have had its NULL row."""
        if side not in self.outer or self.within.grace_ms is None:
            return False
        return self.time_ms > self.last_match_ms(side, row) + self.within.grace_ms

    def release(self, time_ms):
        for side, row in sorted(self.held, key=lambda held: held[1]["ts"]):
            if time_ms > self.last_match_ms(side, row) + self.within.grace_ms:
                self.held.remove((side, row))
                self.rows.append(paired(side, row, None))


class Tables(Model):
    """A row with no value is a deletion."""

    def __init__(self, kind="INNER"):
        super().__init__()
        self.outer = OUTER_SIDES[kind]
        self.tables = {"l": {}, "r": {}}

    def insert(self, side, row):
        old = self.tables[side].pop(row["id"], None)
        if DELETED not in row:
            self.tables[side][row["id"]] = row
        self.changed(side, row["id"], old)

    def changed(self, side, key, old):
        raise NotImplementedError

    def survives(self, left, right):
        return bool((left and (right or "l" in self.outer)) or (right and "r" in self.outer))

    def emit(self, key, left, right, *, existed):
        if self.survives(left, right):
            self.rows.append(joined(key, left, right))
        elif existed:
            self.rows.append({"K": key, DELETED: True})


class LookupJoin(Tables):
    def changed(self, side, key, old):
        if side == "l" and (left := self.tables["l"].pop(key, None)):
            if left["ref"] is None and not self.outer:
                self.skipped["bad"] += 1
            self.emit(left["ref"], left, self.tables["r"].get(left["ref"]), existed=False)


class TableJoin(Tables):
    def changed(self, side, key, old):
        left, right = self.tables["l"].get(key), self.tables["r"].get(key)
        # As in ksqlDB, deleting a row that was not there still deletes what it would have joined.
        other = self.tables[OTHER[side]].get(key)
        existed = other or (old and side in self.outer)
        self.emit(key, left, right, existed=existed)


class ForeignKeyJoin(Tables):
    def changed(self, side, key, old):
        lefts, rights = self.tables["l"], self.tables["r"]
        if side == "r":
            for own in sorted(own for own in lefts if lefts[own]["ref"] == key):
                self.emit(own, lefts[own], rights.get(key), existed=True)
        elif left := lefts.get(key):
            has_moved = old and old["ref"] != left["ref"]
            self.emit(key, left, rights.get(left["ref"]), existed=has_moved)
        elif old:
            self.emit(key, None, None, existed=True)


class TableTotals(Tables):
    """COUNT and SUM of L's rows by `ref`, for groups of at least `fewest` rows."""

    def __init__(self, fewest):
        super().__init__()
        self.fewest, self.shown = fewest, set()

    def changed(self, side, key, old):
        table = self.tables["l"]
        groups = [row["ref"] for row in (old, table.get(key)) if row and row["ref"] is not None]
        if key in table and table[key]["ref"] is None:
            self.skipped["bad"] += 1
        for group in dict.fromkeys(groups):
            values = [row["v"] for row in table.values() if row["ref"] == group]
            if len(values) >= self.fewest:
                self.shown.add(group)
                self.rows.append({"K": group, "N": len(values), "S": sum(values)})
            elif group in self.shown:
                self.shown.remove(group)
                self.rows.append({"K": group, DELETED: True})
