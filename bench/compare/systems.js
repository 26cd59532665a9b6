import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ETCD, NATS, REDIS, RESTATE, ZOOKEEPER_CLASSPATH } from '../peers/programs.js'

const MAJORITY = 'synced on 2 of 3 nodes'

/** Runs a command in a network namespace that has nothing but its own loopback. */
const OFFLINE = ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh']

function versionFrom(program, ...args) {
  const { status, stdout } = spawnSync(program, args, { encoding: 'utf8' })
  return status === 0 ? /\d+\.\d+\.\d+/.exec(stdout)?.[0] : undefined
}

const program = (path, variable, install) => ({
  version: () => versionFrom(path, '--version'),
  remedy: `install ${install}, or set ${variable} to the program (tried ${JSON.stringify(path)})`,
})
const redis = { title: 'Redis', warmSeconds: 4, ...program(REDIS, 'REDIS', "Debian's redis-server") }

/**
 * The systems that `--systems` names. `durability` says where a change is when the system acknowledges it. `version`
 * returns undefined if the system is not installed. `load` imports the system's adapter, and with it its client.
 * `wrapper` is a command under which the system's servers and client run.
 */
export const SYSTEMS = {
  petrel: {
    title: 'Petrel',
    durability: MAJORITY,
    warmSeconds: 10,
    load: async () => (await import('../support/petrel.js')).petrel,
  },
  redis: {
    ...redis,
    durability: 'synced on its only node',
    load: async () => (await import('../peers/redis.js')).redisWith({ replicas: 0 }),
  },
  'redis-replicated': {
    ...redis,
    durability: 'synced on 1 of 3 nodes, received by 2 (`WAIT`)',
    load: async () => (await import('../peers/redis.js')).redisWith({ replicas: 2 }),
  },
  zookeeper: {
    title: 'ZooKeeper',
    durability: MAJORITY,
    // The warm-up is long because three JIT compilers share the cores.
    warmSeconds: 15,
    version: () => versionFrom('java', '-cp', ZOOKEEPER_CLASSPATH, 'org.apache.zookeeper.version.VersionInfoMain'),
    remedy: "install Debian's zookeeper, or Java and set ZOOKEEPER_CLASSPATH to the jars",
    load: async () => (await import('../peers/zookeeper.js')).zookeeper,
  },
  etcd: {
    title: 'etcd',
    durability: MAJORITY,
    warmSeconds: 4,
    ...program(ETCD, 'ETCD', "Debian's etcd-server or conda-forge's etcd"),
    load: async () => (await import('../peers/etcd.js')).etcd,
  },
  nats: {
    title: 'NATS JetStream',
    durability: 'received by 2 of 3 nodes, synced every 2 min',
    warmSeconds: 4,
    ...program(NATS, 'NATS', "Debian's nats-server"),
    load: async () => (await import('../peers/nats.js')).nats,
  },
  restate: {
    title: 'Restate',
    durability: 'synced on its only node',
    warmSeconds: 8,
    // Restate asks GitHub for its latest release as it starts, even with its telemetry off.
    wrapper: OFFLINE,
    version: () => versionFrom(...OFFLINE, RESTATE, '--version'),
    remedy: "it needs iproute2's ip, and the right to run `unshare --map-root-user --net`",
    load: async () => (await import('../peers/restate.js')).restate,
  },
}

export const labelOf = ({ label, system }) => label ?? SYSTEMS[system].title

export function installClients() {
  const cwd = join(import.meta.dirname, '../peers')
  const { dependencies } = JSON.parse(readFileSync(`${cwd}/package.json`, 'utf8'))
  if (Object.keys(dependencies).every((name) => existsSync(`${cwd}/node_modules/${name}`))) return
  console.error("Installing the peers' clients in bench/peers.")
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund']
  const { status } = spawnSync('npm', ['ci', ...flags], { cwd, stdio: ['ignore', 'ignore', 'inherit'] })
  if (status !== 0) throw new Error("the peers' clients could not be installed")
}
