"""VALUE_FORMAT=SIGNALS: whatever a device sends, as one row for each value."""
