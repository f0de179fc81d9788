"""The English names of common time zones, their regions and their offsets."""

import re

# A region, then its abbreviations with their full names.
_NAMES = {
    "UTC": {"UTC": "Coordinated Universal Time"},
    "GMT": {"GMT": "Greenwich Mean Time"},
    "America/St_Johns": {"NST": "Newfoundland Standard Time", "NDT": "Newfoundland Daylight Time"},
    "America/Halifax": {"AST": "Atlantic Standard Time", "ADT": "Atlantic Daylight Time"},
    "America/New_York": {"EST": "Eastern Standard Time", "EDT": "Eastern Daylight Time"},
    "America/Chicago": {"CST": "Central Standard Time", "CDT": "Central Daylight Time"},
    "America/Denver": {"MST": "Mountain Standard Time", "MDT": "Mountain Daylight Time"},
    "America/Los_Angeles": {"PST": "Pacific Standard Time", "PDT": "Pacific Daylight Time"},
    "America/Anchorage": {"AKST": "Alaska Standard Time", "AKDT": "Alaska Daylight Time"},
    "Pacific/Honolulu": {"HST": "Hawaii-Aleutian Standard Time"},
    "Europe/London": {"BST": "British Summer Time"},
    "Europe/Lisbon": {
        "WET": "Western European Standard Time",
        "WEST": "Western European Summer Time",
    },
    "Europe/Paris": {
        "CET": "Central European Standard Time",
        "CEST": "Central European Summer Time",
    },
    "Europe/Bucharest": {
        "EET": "Eastern European Standard Time",
        "EEST": "Eastern European Summer Time",
    },
    "Europe/Moscow": {"MSK": "Moscow Standard Time"},
    "Africa/Lagos": {"WAT": "West Africa Standard Time"},
    "Africa/Maputo": {"CAT": "Central Africa Time"},
    "Africa/Nairobi": {"EAT": "East Africa Time"},
    "Africa/Johannesburg": {"SAST": "South Africa Standard Time"},
    "Asia/Karachi": {"PKT": "Pakistan Standard Time"},
    "Asia/Kolkata": {"IST": "India Standard Time"},
    "Asia/Jakarta": {"WIB": "Western Indonesia Time"},
    "Asia/Singapore": {"SGT": "Singapore Standard Time"},
    "Asia/Hong_Kong": {"HKT": "Hong Kong Standard Time"},
    "Asia/Seoul": {"KST": "Korean Standard Time"},
    "Asia/Tokyo": {"JST": "Japan Standard Time"},
    "Australia/Perth": {"AWST": "Australian Western Standard Time"},
    "Australia/Adelaide": {
        "ACST": "Australian Central Standard Time",
        "ACDT": "Australian Central Daylight Time",
    },
    "Australia/Sydney": {
        "AEST": "Australian Eastern Standard Time",
        "AEDT": "Australian Eastern Daylight Time",
    },
    "Pacific/Auckland": {"NZST": "New Zealand Standard Time", "NZDT": "New Zealand Daylight Time"},
}

FULL_NAMES = {short: full for names in _NAMES.values() for short, full in names.items()}
REGIONS = {short: region for region, names in _NAMES.items() for short in names}

_BY_OFFSET = {
    "-10:00": "HST",
    "-09:00": "AKST",
    "-08:00": "AKDT PST",
    "-07:00": "PDT MST",
    "-06:00": "MDT CST",
    "-05:00": "CDT EST",
    "-04:00": "EDT AST",
    "-03:30": "NST",
    "-03:00": "ADT",
    "-02:30": "NDT",
    "+00:00": "UTC GMT WET",
    "+01:00": "BST WEST CET WAT",
    "+02:00": "CEST EET CAT SAST",
    "+03:00": "EEST MSK EAT",
    "+05:00": "PKT",
    "+05:30": "IST",
    "+07:00": "WIB",
    "+08:00": "SGT HKT AWST",
    "+09:00": "KST JST",
    "+09:30": "ACST",
    "+10:00": "AEST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
# A logger that writes CET all year means +01:00 in July too.
OFFSETS = {short: offset for offset, names in _BY_OFFSET.items() for short in names.split()}


def offset_in(text: str) -> str | None:
    """Return the one offset other than zero that a heading names, as in `Time, GMT+02:00`."""
    found = re.findall(r"(?:GMT|UTC) ?([+-]) ?(0?\d|1[0-4])(?::?([0-5]\d))?(?!\.?\d)", text)
    found += re.findall(r"[(\[]([+-])(0\d|1[0-4]):([0-5]\d)[)\]]", text)
    offsets = {f"{sign}{hours:0>2}:{minutes or '00'}" for sign, hours, minutes in found}
    return offsets.pop() if len(offsets) == 1 and not offsets & {"+00:00", "-00:00"} else None
