// Says where the other systems' programs are. This file imports none of their clients, so it can be loaded before those
// are installed.
import { delimiter, join } from 'node:path'

export const ETCD = process.env.ETCD ?? 'etcd'
export const NATS = process.env.NATS ?? 'nats-server'
export const REDIS = process.env.REDIS ?? 'redis-server'
/** The npm package's own command is a wrapper, whose process id would not be the server's. */
export const RESTATE = join(
  import.meta.dirname,
  `node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`,
)
/** Debian's jar names its other libraries itself. */
export const ZOOKEEPER_CLASSPATH =
  process.env.ZOOKEEPER_CLASSPATH ??
  ['zookeeper', 'slf4j-simple'].map((jar) => `/usr/share/java/${jar}.jar`).join(delimiter)

export const VALUE = Buffer.alloc(64, 'x')

/** The clients of etcd and ZooKeeper may all use the leader, or be spread over the nodes. */
export const placements = ({ workload }) =>
  workload === 'latency' || workload === 'pause' ? [{}] : [{ spread: false }, { spread: true }]
