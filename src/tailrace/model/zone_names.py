"""The English names of common time zones. As in Java, a name stands for a whole region."""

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
