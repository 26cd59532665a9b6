import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { connect } from 'petrel'
import { Child, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'

export async function startCluster(t, options) {
  const cluster = await ProcessCluster.start(options)
  t.teardown(() => cluster.destroy())
  return cluster
}

export async function clientOf(t, endpoints, options) {
  const client = await connect({ endpoints, ...options })
  t.teardown(() => client.close())
  return client
}

/** A process that is stopped when the test ends. */
export function spawnFor(t, command, options) {
  const child = new Child(command, options)
  t.teardown(() => child.stop())
  return child
}

/** The `petrel` command, aimed at these nodes. */
export function petrelFor(t, endpoints = []) {
  return (...args) => spawnFor(t, [...PETREL, ...args], { env: { ...process.env, PETREL_ENDPOINTS: endpoints.join() } })
}

export async function untilReady(up) {
  const [, endpoints] = await up.prints(/ready.*PETREL_ENDPOINTS=(\S+)\n/)
  return endpoints.split(',')
}

export const pidOf = async (dir, name) => Number(await readFile(join(dir, name, 'pid'), 'utf8'))

/** Asks `ps`, since a killed orphan that nobody reaps still answers a signal. */
export async function isRunning(pid) {
  const { stdout } = await new Child(['ps', '-o', 'stat=', '-p', String(pid)]).result()
  return /^\s*[^Z\s]/.test(stdout)
}

/** Plays one of the stories of client-process.js. It is killed when the test ends, since it may be stopped. */
export function clientProcess(t, story, { endpoints }, name) {
  const child = new Child([process.execPath, 'test/support/client-process.js', story, endpoints.join(), name])
  t.teardown(() => child.stop('SIGKILL'))
  return child
}
