// Lists what the benchmark measures. An entry is one system under one workload. A row of the results compares an entry
// of Petrel's with other entries. A figure, which `--figures` names, has the rows whose entries take turns. A contest
// has the figures that are measured on the same servers.
import { DEFAULT_RAFT_SETTINGS } from '#src/raft/types.js'

const PREFETCH = 64
const REDISES = ['redis', 'redis-replicated']
const CONSENSUS = ['zookeeper', 'etcd']

/**
 * `settings` go to the workload, apart from these: `label` names the entry in place of its system's name, `warmSeconds`
 * replaces the system's warm-up, and `maxTurns` limits the turns of a slow workload.
 */
const entry = (system, workload, settings) => ({ system, workload, ...settings })

/** `field` is the part of the samples that the row shows. */
const row = (title, own, others = [], field = 'value') => ({ title, own, others, field })

function beside(peers, title, workload, settings) {
  const [own, ...others] = ['petrel', ...peers].map((system) => entry(system, workload, settings))
  return row(title, own, others)
}

export const entriesOf = (rows) => [...new Set(rows.flatMap(({ own, others }) => [own, ...others]))]

const compound = row(
  'compound jobs a second',
  entry('petrel', 'compound', { warmSeconds: 20 }),
  REDISES.map((system) => entry(system, 'compound', { label: 'redis-semaphore, in two steps' })),
)

const rates = row('calls through one rate limit a second', entry('petrel', 'rates'), [
  entry('redis', 'rates', { label: 'Bottleneck', library: 'bottleneck' }),
  ...REDISES.map((system) => entry(system, 'rates', { label: 'rate-limiter-flexible', library: 'flexible' })),
])

const coldStart = row(
  'writes a second in the first 10 s of a fresh cluster',
  entry('petrel', 'coldStart', { label: 'Petrel, fresh', warmSeconds: 0, maxTurns: 3 }),
  [entry('petrel', 'writes', { label: 'Petrel, warm', warmSeconds: 30, maxTurns: 3, stretch: 2 })],
)

const FAULT = { warmSeconds: 0, maxTurns: 3 }
const pause = (title, signal) => [beside(CONSENSUS, title, 'pause', { signal, ...FAULT })]

const bullConsumer = entry('redis', 'consumer', { label: 'BullMQ, one at a time' })
const prefetching = entry('petrel', 'consumer', { label: 'Petrel, prefetch', group: { prefetch: PREFETCH } })
const sixteen = entry('petrel', 'consumer', { label: 'Petrel, 16 primaries', group: { primaries: 16 } })
const largeBody = entry('petrel', 'largeBody', { warmSeconds: 4, maxTurns: 3 })

/** A run lasts up to seconds, so a turn of tasks is longer than the others. */
const TASKS = { stretch: 3, maxTurns: 3 }
const tasks = entry('petrel', 'tasks', TASKS)

export const CONTESTS = [
  {
    figures: {
      compound: [compound, row('the p99 of a compound job, ms', compound.own, compound.others, 'p99Ms')],
      locks: [beside([...REDISES, ...CONSENSUS], 'lock-and-unlock cycles a second', 'locks')],
      writes: [beside(CONSENSUS, 'durable writes a second', 'writes')],
      handOffs: [beside(CONSENSUS, 'hand-offs of one lock a second', 'handOffs')],
      latency: [beside(CONSENSUS, "one client's write, ms", 'latency')],
      rates: [rates],
      killed: pause('pause when the leader is killed, ms', 'SIGKILL'),
      frozen: pause('pause when the leader is frozen, ms', 'SIGSTOP'),
    },
  },
  {
    timeoutMs: DEFAULT_RAFT_SETTINGS.electionTimeoutMs,
    figures: { matched: pause('pause when it is frozen, with matched timeouts, ms', 'SIGSTOP') },
  },
  {
    figures: {
      consumer: [
        row('messages a second for one ordered consumer', entry('petrel', 'consumer'), [bullConsumer]),
        row(`the same with \`prefetch: ${PREFETCH}\``, prefetching, [bullConsumer]),
      ],
      primaries: [row("a group's messages a second, with 16 primaries", sixteen)],
      channel: [beside(['nats'], 'reliable messages a second, to three receivers', 'channel')],
      largeBody: [
        row('a body of 16 MiB from sender to receiver, ms', largeBody),
        row('the median lock and unlock meanwhile, ms', largeBody, [], 'medianLockMs'),
        row('the slowest lock and unlock meanwhile, ms', largeBody, [], 'slowestLockMs'),
      ],
      takeover: [row('takeover after a kill, with a TTL of 1,000 ms, ms', entry('petrel', 'takeover', FAULT))],
    },
  },
  {
    figures: {
      tasks: [
        row('no-op workflow tasks a second', tasks, [
          entry('petrel', 'writes', { label: "Petrel's writes", ...TASKS }),
          entry('redis', 'tasks', { label: 'BullMQ flows', ...TASKS }),
          entry('restate', 'tasks', TASKS),
        ]),
        row(
          "the same with a worker's journal",
          entry('petrel', 'tasks', { ...TASKS, label: 'Petrel, journal', journal: true }),
        ),
      ],
      coldStart: [coldStart],
    },
  },
]
