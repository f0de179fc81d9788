"""The five main workloads, topic to topic, beside Kafka Streams: python -m bench.kafka"""
