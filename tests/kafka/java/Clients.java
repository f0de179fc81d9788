import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.kstream.internals.TimeWindow;

/**
 * Writes to tailrace's inputs with Java's producer, and prints its outputs as Java's consumer and
 * Kafka Streams' serdes read them. Arguments: the broker, the topics' prefix, and a number of keys.
 */
public class Clients {
  static final Serde<Windowed<String>> MINUTES =
      WindowedSerdes.timeWindowedSerdeFrom(String.class, 60_000);
  static final Serde<Windowed<String>> SESSIONS =
      WindowedSerdes.sessionWindowedSerdeFrom(String.class);
  static String broker;
  static String prefix;

  public static void main(String[] arguments) {
    broker = arguments[0];
    prefix = arguments[1];
    int keys = Integer.parseInt(arguments[2]);
    try (var producer = producer(Serdes.String().serializer())) {
      for (int n = 0; n < keys; n++) {
        String key = "é".repeat(n % 7) + n;
        producer.send(new ProducerRecord<>(prefix + "events", null, 61_000L + n, key, "{\"n\":" + n + "}"));
      }
    }
    try (var producer = producer(MINUTES.serializer())) {
      var key = new Windowed<>("press", new TimeWindow(120_000, 180_000));
      producer.send(new ProducerRecord<>(prefix + "their-minutes", key, "{\"n\":1}"));
    }
    try (var producer = producer(SESSIONS.serializer())) {
      var key = new Windowed<>("press", new SessionWindow(5, 9));
      producer.send(new ProducerRecord<>(prefix + "their-sessions", key, "{\"n\":1}"));
    }
    print("events", Serdes.String().deserializer(), keys);
    print("copies", Serdes.String().deserializer(), keys);
    print("numbers", Serdes.Long().deserializer(), keys);
    print("minutes", MINUTES.deserializer(), keys);
    print("sessions", SESSIONS.deserializer(), keys);
  }

  static <K> KafkaProducer<K, String> producer(Serializer<K> keys) {
    return new KafkaProducer<>(Map.of("bootstrap.servers", broker), keys, Serdes.String().serializer());
  }

  static <K> void print(String topic, Deserializer<K> keys, int count) {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", broker, "isolation.level", "read_committed");
    try (var consumer = new KafkaConsumer<>(settings, keys, Serdes.String().deserializer())) {
      List<TopicPartition> partitions =
          consumer.partitionsFor(prefix + topic).stream()
              .map(each -> new TopicPartition(each.topic(), each.partition()))
              .toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      while (count > 0) {
        for (ConsumerRecord<K, String> r : consumer.poll(Duration.ofMillis(100))) {
          System.out.printf("%s %s %d %d %s%n", topic, r.key(), r.partition(), r.timestamp(), r.value());
          count--;
        }
      }
    }
  }
}
