"""What runs in a factory. Producers write outbox files, and only the publisher speaks MQTT."""
