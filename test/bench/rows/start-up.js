function creating(start) {
  return async (trial) => {
    const [{ name, cluster }] = await trial.cluster.direct.brokers.list();
    const topic = trial.topicName();
    const result = await start(trial, topic, cluster);
    const config = await trial.cluster.direct.topics.config(name, topic);
    if (config?.type !== 'TRANSACTION') throw new Error(`${topic} was not created as a transaction topic`);
    return { ...result, units: 1 };
  };
}

function mqadmin(trial, topic, cluster) {
  const args = [
    'updateTopic',
    '-n',
    trial.namesrv,
    '-c',
    cluster,
    '-t',
    topic,
    '-a',
    '+message.type=TRANSACTION',
  ];
  return trial.java('org.apache.rocketmq.tools.command.MQAdminStartup', args);
}

export default [
  {
    name: 'topic-create',
    title: 'topic create',
    contenders: {
      rmqtx: creating((trial, topic) => trial.rmqtx(['topic', 'create', topic])),
      mqadmin: creating(mqadmin),
    },
    targets: [{ against: 'mqadmin', must: 5, aim: 15 }],
  },
  {
    name: 'help',
    title: '--help',
    offline: true,
    repeat: 10,
    contenders: {
      rmqtx: async (trial) => ({ ...(await trial.rmqtx(['--help'])), units: 1 }),
      'node -e 0': async (trial) => ({ ...(await trial.node(['-e', '0'])), units: 1 }),
    },
    targets: [{ against: 'node -e 0', must: 1 / 2, aim: 1 / 1.5 }],
  },
];
