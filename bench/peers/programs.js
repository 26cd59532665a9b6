// Finds the other systems' programs. This file imports none of their clients, so it can be loaded before those are
// installed.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { delimiter } from 'node:path'

export const ETCD = process.env.ETCD ?? 'etcd'
export const NATS = process.env.NATS ?? 'nats-server'
/** Debian's jar names its other libraries itself. */
export const ZOOKEEPER_CLASSPATH =
  process.env.ZOOKEEPER_CLASSPATH ??
  ['zookeeper', 'slf4j-simple'].map((jar) => `/usr/share/java/${jar}.jar`).join(delimiter)

export const VALUE = Buffer.alloc(64, 'x')

function versionFrom(program, ...args) {
  const { status, stdout } = spawnSync(program, args, { encoding: 'utf8' })
  return status === 0 ? /\d+\.\d+\.\d+/.exec(stdout)?.[0] : undefined
}

/** A peer's `version` is undefined if the peer is not installed. */
export const PEERS = {
  etcd: {
    version: () => versionFrom(ETCD, '--version'),
    remedy: `install Debian's etcd-server or conda-forge's etcd, or set ETCD to the program (tried ${JSON.stringify(ETCD)})`,
  },
  zookeeper: {
    version: () => versionFrom('java', '-cp', ZOOKEEPER_CLASSPATH, 'org.apache.zookeeper.version.VersionInfoMain'),
    remedy: "install Debian's zookeeper, or Java and set ZOOKEEPER_CLASSPATH to the jars",
  },
  nats: {
    version: () => versionFrom(NATS, '--version'),
    remedy: `install Debian's nats-server, or set NATS to the program (tried ${JSON.stringify(NATS)})`,
  },
}

export function installClients() {
  const cwd = import.meta.dirname
  const { dependencies } = JSON.parse(readFileSync(`${cwd}/package.json`, 'utf8'))
  if (Object.keys(dependencies).every((name) => existsSync(`${cwd}/node_modules/${name}`))) return
  console.error("Installing the peers' clients in bench/peers.")
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund']
  const { status } = spawnSync('npm', ['ci', ...flags], { cwd, stdio: ['ignore', 'ignore', 'inherit'] })
  if (status !== 0) throw new Error("the peers' clients could not be installed")
}
