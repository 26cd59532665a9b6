// The set-up that the scale benchmarks share.
import { connect } from 'petrel'
import { statusOf } from '#src/cli/commands/status.js'
import { times } from '../support/figures.js'
import { counterOn, petrel } from '../support/petrel.js'
import { Servers } from '../support/servers.js'

const HELD_LOCKS = 100_000
const CONNECTIONS = 16
const LANES = 256

/** Runs `use` with a cluster of three nodes and 16 clients. */
export function withCluster(use, options = {}) {
  return Servers.run(petrel, options, async (servers) => {
    const endpoints = servers.nodes.map(({ endpoint }) => endpoint)
    const clients = await Promise.all(times(CONNECTIONS, () => connect({ endpoints })))
    const term = async () => Math.max(...(await statusOf(endpoints)).nodes.map((node) => node.term ?? 0))
    try {
      return await use({ servers, endpoints, clients, term })
    } finally {
      await Promise.all(clients.map((client) => client.close()))
    }
  })
}

/** Calls `make(client, at)` that many times, a few hundred at once. */
export async function spreadOver(clients, count, make) {
  const made = []
  let next = 0
  const lane = async (client) => {
    for (let at; (at = next++) < count;) made[at] = await make(client, at)
  }
  await Promise.all(times(LANES, (at) => lane(clients[at % clients.length])))
  return made
}

export const writersOn = (clients) => spreadOver(clients, LANES, (client, at) => counterOn(client, `key-${at}`))
export const holdLocks = (clients) =>
  spreadOver(clients, HELD_LOCKS, (client, at) => client.lock(`held-${at}`).acquire())
export const lostAmong = (grants) => grants.filter(({ signal }) => signal.aborted).length

/**
 * Returns steps that each release one of the held locks and take a new one, so that every checkpoint has records to
 * write.
 */
export function churning(clients, grants) {
  let names = 0
  return times(LANES, (lane) => async () => {
    const at = lane + LANES * Math.floor(Math.random() * Math.floor(grants.length / LANES))
    if (!(await grants[at].release())) throw new Error('a grant was lost')
    grants[at] = await clients[lane % clients.length].lock(`later-${names++}`).acquire()
  })
}
