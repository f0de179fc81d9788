"""SQL that other engines accept and this one does not, by the tokens that open it.

A phrase is refused only where it could mean nothing else, so these tables reserve no word.
"""

Refusals = dict[str, tuple[str, str]]  # Opening tokens: the feature's name, and what to do.

_SUBQUERY = (
    "A subquery inside an expression",
    "Join it instead. For IN or EXISTS, write JOIN (SELECT DISTINCT ...) alias ON ... "
    "For NOT IN or NOT EXISTS, write LEFT JOIN source alias ON ... WHERE alias.column IS NULL. "
    "Between two streams, put WITHIN ... GRACE PERIOD ... before ON.",
)
_INTERSECT = ("INTERSECT", "Use SELECT DISTINCT over a JOIN on all the columns.")
_EXCEPT = ("EXCEPT", "Use SELECT DISTINCT over a LEFT JOIN, with WHERE right.column IS NULL.")
_JOIN_ON = "Write JOIN source ON left.column = right.column."
_CONNECTOR = ("A connector", "Bind files, MQTT and Kafka with --input and --output.")
_VIEW = (
    "CREATE VIEW",
    "Name a query with WITH, or keep it running with CREATE STREAM or CREATE TABLE ... AS.",
)
_PERCENTILE = "Write PERCENTILE(value, 0.5) for the median, or another fraction from 0 to 1."
_TUMBLING = (
    "Write FROM source WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY key, "
    "and select WINDOWSTART or WINDOWEND."
)
_HOPPING = "Write FROM source WINDOW HOPPING (SIZE 1 HOUR, ADVANCE BY 5 MINUTES) GROUP BY key."
_SESSION = "Write FROM source WINDOW SESSION (5 MINUTES) GROUP BY key."
_WINDOWS = {"TUMBLE": _TUMBLING, "HOP": _HOPPING, "SESSION": _SESSION}

# What to write for a function that is missing here, or whose arguments other engines join by words.
FUNCTION_HINTS = {
    **dict.fromkeys(("MEDIAN", "PERCENTILE_CONT", "QUANTILE", "QUANTILE_CONT"), _PERCENTILE),
    **dict.fromkeys(
        ("TO_CHAR", "STRFTIME", "DATE_FORMAT"),
        "Write FORMAT_TIMESTAMP(time, 'yyyy-MM-dd HH:mm'), or CAST(value AS STRING).",
    ),
    **{name + end: fix for name, fix in _WINDOWS.items() for end in ("", "_START", "_END")},
    **dict.fromkeys(
        ("DATEDIFF", "DATE_DIFF", "TIMEDIFF", "TIMESTAMP_DIFF"),
        "Write TIMESTAMPDIFF(DAY, from, to), which counts whole units.",
    ),
    **dict.fromkeys(("POSITION", "STRPOS"), "Write INSTR(text, part)."),
    **dict.fromkeys(("SUBSTRING", "SUBSTR"), "Write SUBSTRING(text, position, length)."),
}

CLAUSES: Refusals = {
    "ORDER BY": ("ORDER BY in this place", "It sorts a result, and stands just before LIMIT."),
    "( SELECT": _SUBQUERY,
    "WITHIN GROUP (": ("WITHIN GROUP", _PERCENTILE),
    "DISTINCT ON (": (
        "DISTINCT ON",
        "Write QUALIFY ROW_NUMBER() OVER (PARTITION BY key ORDER BY ROWTIME DESC) = 1, "
        "or GROUP BY key with LATEST_BY_OFFSET(value).",
    ),
    **{f"TABLE ( {name}": (f"TABLE({name}(...))", fix) for name, fix in _WINDOWS.items()},
    **{f"INTERSECT {word}": _INTERSECT for word in ("SELECT", "ALL", "DISTINCT", "(")},
    **{f"EXCEPT {word}": _EXCEPT for word in ("SELECT", "ALL", "DISTINCT", "(")},
    "CROSS JOIN": ("CROSS JOIN", f"{_JOIN_ON} To flatten an array, select EXPLODE(array)."),
    "NATURAL JOIN": ("NATURAL JOIN", _JOIN_ON),
    "USING (": ("JOIN ... USING", _JOIN_ON),
    "AT TIME ZONE": ("AT TIME ZONE", "Use CONVERT_TZ(timestamp, 'UTC', 'Europe/Paris')."),
    "NOT NULL": ("NOT NULL on its own", "Any column can be NULL; test for it with IS NOT NULL."),
    "::": ("The :: operator", "Write CAST(value AS type)."),
    "==": ("The == operator", "Compare with a single =."),
    "-> *": ("->* inside an expression", "Write struct->* as a whole item of SELECT."),
    "=>": ("A lambda outside a function call", "Pass it to TRANSFORM, FILTER or REDUCE."),
}

STATEMENTS: Refusals = {
    "UPDATE": ("UPDATE", "INSERT a row with the same key; it replaces the old one in a table."),
    "MERGE": ("MERGE", "INSERT a row with the same key; it replaces the old one in a table."),
    "DELETE": ("DELETE", "A record with a key and a null value deletes that row from a table."),
    "TRUNCATE": ("TRUNCATE", "Use DROP ... DELETE TOPIC, then create the source again."),
    "RUN SCRIPT": ("RUN SCRIPT", "SQL cannot name files; pass the script to `tailrace run`."),
    "SPOOL": ("SPOOL", "SQL cannot name files; use --output, or redirect standard output."),
    "ALTER SYSTEM": ("ALTER SYSTEM", "Use SET 'name' = 'value'."),
    "CREATE VIEW": _VIEW,
    "CREATE MATERIALIZED VIEW": _VIEW,
    "CREATE FUNCTION": ("CREATE FUNCTION", "Write it in Python and load it with --functions."),
    "CREATE CONNECTOR": _CONNECTOR,
    "CREATE SOURCE CONNECTOR": _CONNECTOR,
    "CREATE SINK CONNECTOR": _CONNECTOR,
    "DROP CONNECTOR": _CONNECTOR,
    "DESCRIBE CONNECTOR": _CONNECTOR,
    **{
        f"{verb} {what}": _CONNECTOR
        for verb in ("SHOW", "LIST")
        for what in ("CONNECTORS", "SOURCE CONNECTORS", "SINK CONNECTORS", "CONNECTOR PLUGINS")
    },
}
