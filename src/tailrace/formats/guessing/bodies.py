"""The records of a text whose columns are not known: the many lines of one width with readings."""

from collections import Counter
from collections.abc import Sequence

from tailrace.formats.csv_lines import (
    ALIGNED,
    aligned_cells,
    is_moment,
    is_padded,
    is_reading,
    is_worded,
    split_line,
)
from tailrace.formats.missing import is_usual_mark


class Body:
    """The lines of a text, cut in one way, and which of them are records."""

    def __init__(self, lines: Sequence[str], separator: str, way: int = 0) -> None:
        self.lines, self.separator, self._way = lines, separator, way
        self.rows = list(map(self.cut, lines))
        pairs = zip(lines, self.rows, strict=True)
        data = [row for line, row in pairs if line[:1] != "#" and any(map(is_reading, row))]
        # Of equally common widths the last wins, since titles come first.
        self.width = max(Counter(map(len, reversed(data))).items(), key=_second, default=(0, 0))[0]
        self.columns = list(zip(*(row for row in data if len(row) == self.width), strict=True))
        self.used = [n for n, cells in enumerate(self.columns) if any(map(str.strip, cells))]
        self.numeric = [n for n, cells in enumerate(self.columns) if _mostly_readings(cells)]
        self.timed = [n for n in self.numeric if is_moment(_usual(self.columns[n]))]
        self.records = [n for n, line in enumerate(lines) if self.is_record(line)]
        del self.records[: self._count_in_heading()]

    def _count_in_heading(self) -> int:
        """Count the lines of a heading that pass for records, such as a row of serial numbers.

        They have no time, and a line of names or units stands between them and the first time.
        """
        timed = (n for n in self.records if any(is_moment(self.rows[n][p]) for p in self.timed))
        above = range(next(timed, 0))
        worded = [n for n in above if self._is_full_of_words(self.rows[n])]
        return sum(n < worded[-1] for n in self.records) if worded else 0

    def _is_full_of_words(self, cells: Sequence[str]) -> bool:
        is_wide = len(cells) >= self.width and not is_usual_mark(cells[self.numeric[-1]])
        return is_wide and is_worded(cells)

    def cut(self, line: str) -> list[str]:
        if self.separator == ALIGNED:
            return aligned_cells(line, self._way)
        return split_line(line, self.separator, padded=is_padded(line, self.separator)) or [""]

    def is_record(self, line: str) -> bool:
        cells = self.cut(line)
        if len(cells) < self.width - 1 or any(cells[self.width :]) or line[:1] == "#":
            return False
        places = [n for n in self.numeric if n < len(cells) and not is_usual_mark(cells[n])]
        if not places or not is_reading(cells[places[0]]):
            return False
        return len(cells) >= self.width and all(
            is_reading(cells[n]) for n in self.timed if n in places
        )


def _second(pair: tuple[int, int]) -> int:
    return pair[1]


def _usual(cells: Sequence[str]) -> str:
    readings = list(filter(is_reading, cells))
    return readings[len(readings) // 2]


def _mostly_readings(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[-200:] if not is_usual_mark(cell)]
    # In a short file, the lines of a footer may be as many as the records.
    has_times = sum(map(is_moment, filled)) * 3 >= len(filled) > 0
    return has_times or sum(map(is_reading, filled)) * 2 > len(filled)
