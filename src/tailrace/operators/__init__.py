"""The rules of windows, sessions, joins and tables: no clock and no IO."""
