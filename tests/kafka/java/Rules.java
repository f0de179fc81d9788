import java.time.Duration;
import java.util.Properties;
import java.util.Scanner;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.*;

/**
 * Kafka Streams as a second opinion. Each line of input is a case: a topology's name, then records
 * as topic,key,value,time with "-" for null. Each line of output is a case's key,value,time.
 */
public class Rules {
  static final Duration TEN = Duration.ofMillis(10);
  static final Duration FIVE = Duration.ofMillis(5);

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("state.dir", arguments[0]);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    settings.put("statestore.cache.max.bytes", "0");
    settings.put("__emit.interval.ms.kstreams.windowed.aggregation__", "0");
    settings.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", "0");
    var text = Serdes.String();
    for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
      String[] words = lines.nextLine().split(" ");
      StreamsBuilder builder = new StreamsBuilder();
      topology(words[0], builder).to("out");
      try (var driver = new TopologyTestDriver(builder.build(), settings)) {
        for (int place = 1; place < words.length; place++) {
          String[] parts = words[place].split(",");
          driver
              .createInputTopic(parts[0], text.serializer(), text.serializer())
              .pipeInput(orNull(parts[1]), orNull(parts[2]), Long.parseLong(parts[3]));
          driver.advanceWallClockTime(TEN);
        }
        var out = driver.createOutputTopic("out", text.deserializer(), text.deserializer());
        for (var r : out.readRecordsToList()) {
          System.out.printf("%s,%s,%d ", orDash(r.key()), orDash(r.value()), r.timestamp());
        }
        System.out.println();
      }
    }
  }

  @SuppressWarnings("deprecation")
  static KStream<String, String> topology(String name, StreamsBuilder builder) {
    ValueJoiner<String, String, String> both = (left, right) -> orDash(left) + "+" + orDash(right);
    if (name.equals("foreign")) {
      KTable<String, String> left = builder.table("l");
      return left.join(builder.<String, String>table("r"), value -> value, both).toStream();
    }
    KStream<String, String> left = builder.stream("l");
    JoinWindows graced = JoinWindows.ofTimeDifferenceAndGrace(TEN, FIVE);
    return switch (name) {
      case "inner" -> left.join(builder.<String, String>stream("r"), both, graced);
      case "left" -> left.leftJoin(builder.<String, String>stream("r"), both, graced);
      case "ungraced" -> left.join(builder.<String, String>stream("r"), both, JoinWindows.of(TEN));
      case "counts" -> counts(left, EmitStrategy.onWindowUpdate());
      case "final" -> counts(left, EmitStrategy.onWindowClose());
      default -> throw new IllegalArgumentException(name);
    };
  }

  static KStream<String, String> counts(KStream<String, String> rows, EmitStrategy strategy) {
    return rows.filter((key, value) -> !value.equals("drop"))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(TEN, TEN.multipliedBy(2)))
        .emitStrategy(strategy)
        .count()
        .toStream((key, count) -> key.key())
        .mapValues(String::valueOf);
  }

  static String orNull(String text) {
    return text.equals("-") ? null : text;
  }

  static String orDash(String text) {
    return text == null ? "-" : text;
  }
}
