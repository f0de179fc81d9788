"""The one MQTT layer: addresses, a subscriber and a publisher. `tailrace.mqtt` exports it."""
