"""The names of what is measured, as states and graph items spell them."""

SENSOR_READINGS = ("temperature_celsius", "humidity_percent", "pressure_hpa")
AI_SCORES = ("fire_score", "fall_score", "bend_score")
AI_KINDS = ("fire", "fall", "bend")
SENSOR, AI = slice(0, 3), slice(3, 6)  # Where each group is among a state's six readings.
USAGES = ("cpu_usage_percent", "memory_usage_percent", "disk_usage_percent")
