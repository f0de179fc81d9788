"""The names of what is measured, as states and graph items spell them."""

SENSOR_READINGS = ("temperature_celsius", "humidity_percent", "pressure_hpa")
AI_SCORES = ("fire_score", "fall_score", "bend_score")
USAGES = ("cpu_usage_percent", "memory_usage_percent", "disk_usage_percent")
