import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.Properties;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/**
 * The five workloads on Kafka Streams, as one would write them by hand: typed JSON, only the needed
 * fields through repartition topics, binary aggregates, RocksDB, and exactly once.
 *
 * <p>Arguments: the workload, the broker, the prefix of its topics, the sink, a state folder, and
 * "keyed" if records have the key that they are grouped or joined by.
 */
public class Peer {
  static final Duration GRACE = Duration.ofSeconds(10);
  static final Duration MINUTE = Duration.ofMinutes(1);
  // Closed windows are written once a second. In a backlog, the default retention drops most first.
  static final Duration KEPT = Duration.ofDays(60);
  static final ObjectMapper JSON =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  public record Reading(long device_id, String create_ts, double temperature, int power_watt) {}

  public record Click(String user_id, long ts) {}

  public record Order(long order_id, long ts, double amount) {}

  public record Payment(long order_id, long ts, String method) {}

  public record Hot(long DEVICE_ID, double FAHRENHEIT, int POWER_WATT) {}

  public record Summary(long WINDOW_START, long CNT, double LO, double HI, double MEAN) {}

  public record Visit(long WINDOW_START, long CNT) {}

  public record Paid(double AMOUNT, String METHOD) {}

  record Totals(long count, double low, double high, double sum) {
    Totals plus(double value) {
      return new Totals(count + 1, Math.min(low, value), Math.max(high, value), sum + value);
    }

    byte[] bytes() {
      return ByteBuffer.allocate(32)
          .putLong(count).putDouble(low).putDouble(high).putDouble(sum).array();
    }

    static Totals of(byte[] bytes) {
      ByteBuffer in = ByteBuffer.wrap(bytes);
      return new Totals(in.getLong(), in.getDouble(), in.getDouble(), in.getDouble());
    }
  }

  final StreamsBuilder builder = new StreamsBuilder();
  final String prefix;
  final String sink;
  final boolean isKeyed;

  Peer(String prefix, String sink, boolean isKeyed) {
    this.isKeyed = isKeyed;
    this.prefix = prefix;
    this.sink = sink;
  }

  public static void main(String[] arguments) {
    Peer peer = new Peer(arguments[2], arguments[3], arguments[5].equals("keyed"));
    switch (arguments[0]) {
      case "filter" -> peer.filter();
      case "tumbling" -> peer.summarise(TimeWindows.ofSizeAndGrace(MINUTE, GRACE));
      case "hopping" ->
          peer.summarise(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(5), GRACE).advanceBy(MINUTE));
      case "session" -> peer.sessions();
      case "join" -> peer.join();
      default -> throw new IllegalArgumentException(arguments[0]);
    }
    Properties settings = new Properties();
    settings.put("application.id", arguments[3] + "-streams");
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("state.dir", arguments[4]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", "1000");
    settings.put("producer.transaction.timeout.ms", "120000");
    // The cache has nothing to spare when only final rows are written, and slows window lookups.
    settings.put("statestore.cache.max.bytes", "0");
    new KafkaStreams(peer.builder.build(), settings).start();
  }

  void filter() {
    readings()
        .filter((key, reading) -> reading.temperature > 30)
        .mapValues(r -> new Hot(r.device_id, r.temperature * 1.8 + 32, r.power_watt))
        .to(sink, Produced.with(Serdes.String(), json(Hot.class)));
  }

  void summarise(TimeWindows windows) {
    Serde<Totals> totals =
        Serdes.serdeFrom(
            (topic, value) -> value == null ? null : value.bytes(),
            (topic, bytes) -> bytes == null ? null : Totals.of(bytes));
    Totals none = new Totals(0, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, 0);
    byKey(readings(), reading -> "" + reading.device_id)
        .mapValues(Reading::temperature)
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Double()))
        .windowedBy(windows)
        .emitStrategy(EmitStrategy.onWindowClose())
        .aggregate(
            () -> none,
            (key, value, total) -> total.plus(value),
            Materialized.<String, Totals, WindowStore<Bytes, byte[]>>with(Serdes.String(), totals)
                .withRetention(KEPT))
        .toStream()
        .mapValues((k, t) -> new Summary(k.window().start(), t.count, t.low, t.high, t.sum / t.count))
        .to(
            sink,
            Produced.with(
                WindowedSerdes.timeWindowedSerdeFrom(String.class, windows.size()),
                json(Summary.class)));
  }

  void sessions() {
    byKey(stream("clicks", Serdes.String(), Click.class, Click::ts), Click::user_id)
        .mapValues(click -> "")
        .groupByKey(Grouped.with(Serdes.String(), Serdes.String()))
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(MINUTE, GRACE))
        .emitStrategy(EmitStrategy.onWindowClose())
        .count(
            Materialized.<String, Long, SessionStore<Bytes, byte[]>>with(Serdes.String(), Serdes.Long())
                .withRetention(KEPT))
        .toStream()
        .mapValues((key, count) -> new Visit(key.window().start(), count))
        .to(
            sink,
            Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), json(Visit.class)));
  }

  void join() {
    KStream<Long, String> methods =
        byKey(stream("payments", Serdes.Long(), Payment.class, Payment::ts), Payment::order_id)
            .mapValues(Payment::method);
    byKey(stream("orders", Serdes.Long(), Order.class, Order::ts), Order::order_id)
        .mapValues(Order::amount)
        .join(
            methods,
            (ValueJoiner<Double, String, Paid>) Paid::new,
            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(30), GRACE),
            StreamJoined.with(Serdes.Long(), Serdes.Double(), Serdes.String()))
        .to(sink, Produced.with(Serdes.Long(), json(Paid.class)));
  }

  /** Giving records a key has them repartitioned. */
  <K, T> KStream<K, T> byKey(KStream<K, T> records, Function<T, K> key) {
    return isKeyed ? records : records.selectKey((none, value) -> key.apply(value));
  }

  KStream<String, Reading> readings() {
    return stream(
        "readings",
        Serdes.String(),
        Reading.class,
        reading -> LocalDateTime.parse(reading.create_ts).toInstant(ZoneOffset.UTC).toEpochMilli());
  }

  <K, T> KStream<K, T> stream(
      String topic, Serde<K> keys, Class<T> type, ToLongFunction<T> time) {
    return builder.stream(
        prefix + topic,
        Consumed.with(keys, json(type))
            .withTimestampExtractor((record, before) -> time.applyAsLong(type.cast(record.value()))));
  }

  static <T> Serde<T> json(Class<T> type) {
    ObjectReader reader = JSON.readerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return JSON.writeValueAsBytes(value);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        },
        (topic, bytes) -> {
          try {
            return reader.readValue(bytes);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        });
  }
}
