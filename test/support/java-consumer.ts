import { startJava } from './java.js';

const SOURCE = `
import java.nio.file.*;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

public class FailingConsumer {
  static boolean handle(MessageExt message, String mended) {
    boolean fails = message.getKeys().startsWith("bad") && !Files.exists(Paths.get(mended));
    String fields = message.getTopic() + " " + message.getKeys() + " " + message.getTags() + " "
      + message.getUserProperty("region") + " " + message.getBody().length;
    System.out.println((fails ? "failed " : "consumed ") + fields);
    return !fails;
  }

  public static void main(String[] args) throws Exception {
    DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(args[2]);
    consumer.setNamesrvAddr(args[0]);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.subscribe(args[1], "*");
    consumer.setClientRebalance(!args[3].equals("pop"));
    consumer.setMaxReconsumeTimes(Integer.parseInt(args[4]));
    consumer.setPersistConsumerOffsetInterval(200);
    consumer.setPollNameServerInterval(1000);
    if (args[3].equals("orderly")) {
      consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> handle(messages.get(0), args[5])
        ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
    } else {
      consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> handle(messages.get(0), args[5])
        ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
    }
    consumer.start();
    while (!Files.exists(Paths.get(args[6]))) {
      consumer.getDefaultMQPushConsumerImpl().getmQClientFactory().rebalanceImmediately();
      Thread.sleep(500);
    }
    consumer.shutdown();
    System.exit(0);
  }
}
`;

/** Apache's push consumer in a shop's group. It fails on keys that start with "bad" until `mend` is called. */
export async function startFailingConsumer(
  scope,
  { cli, topic, group },
  { mode = 'push', retries = 0 } = {},
) {
  const namesrv = cli.env.RMQTX_NAMESRV;
  const args = [namesrv, topic, group, mode, String(retries), cli.path('mended'), cli.path('stop')];
  const program = await startJava(scope, { source: SOURCE, namesrv, args });
  return {
    program,
    /** `topic key tag region bytes` of each message that failed or was consumed, sorted. */
    lines: (outcome) =>
      [...program.stdout.matchAll(new RegExp(`^${outcome} (.*)\\n`, 'gm'))].map((line) => line[1]).sort(),
    mend: () => cli.write('mended', ''),
    stop() {
      cli.write('stop', '');
      return program.exit;
    },
  };
}
