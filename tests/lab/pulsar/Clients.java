import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.v5.Checkpoint;
import org.apache.pulsar.client.api.v5.schema.Schema;

/**
 * The clients that the WebSocket API lacks: those of a scalable topic, and readers of every kind.
 * The arguments are the broker's URL, the scalable topic, and two ordinary topics. Runs until it is killed.
 */
public class Clients {
    public static void main(String[] arguments) throws Exception {
        var url = arguments[0];
        var scalable = arguments[1];
        var classic = PulsarClient.builder().serviceUrl(url).build();
        var client = org.apache.pulsar.client.api.v5.PulsarClient.builder().serviceUrl(url).build();

        var producer = client.newProducer(Schema.string()).topic(scalable).create();
        var consumer = client.newQueueConsumer(Schema.string()).topic(scalable).subscriptionName("main").subscribe();
        Thread.ofVirtual().start(() -> {
            try {
                while (true) {
                    consumer.acknowledge(consumer.receive().id());
                }
            } catch (Exception error) {
                error.printStackTrace();
                System.exit(1);
            }
        });

        var readers = new AutoCloseable[0];
        for (int round = 0; ; round++) {
            // The new readers connect before the old ones leave, so that every scrape has some.
            var previous = readers;
            readers = new AutoCloseable[] {
                classic.newReader().topic(arguments[2]).startMessageId(MessageId.earliest).create(),
                classic.newReader().topic(arguments[3]).startMessageId(MessageId.earliest).create(),
                classic.newReader().topic(arguments[3]).subscriptionRolePrefix("audit")
                        .startMessageId(MessageId.earliest).create(),
                classic.newTableView().topic(arguments[3]).create(),
                client.newCheckpointConsumer(Schema.string()).topic(scalable)
                        .startPosition(Checkpoint.earliest()).create(),
            };
            for (var reader : previous) {
                reader.close();
            }
            for (int key = 0; key < 40; key++) {
                producer.newMessage().key("key-" + key).value("round " + round).send();
                Thread.sleep(50);
            }
        }
    }
}
