// Measures the cost of an operation at two sizes of state. Both clusters run at once and are measured in turn, so that
// noise affects both alike.
import { EventEmitter, on } from 'node:events'
import { megabytesOf, rounded, spread, times } from '../support/figures.js'
import { chainOn, counterOn } from '../support/petrel.js'
import { costsInTurn, pairedRatio } from './in-turn.js'
import { spreadOver, withCluster } from './setup.js'

const TIMING = { warmSeconds: 15, turns: 7, turnSeconds: 2 }

function compareSizes(what, sizes, prepare) {
  return withCluster((small) =>
    withCluster(async (large) => {
      const loads = [small, large].map(({ servers, clients }, at) => ({
        servers,
        prepare: () => prepare(clients, sizes[at]),
      }))
      const costs = await costsInTurn(loads, TIMING)
      const peak = Math.max(...large.servers.nodes.map(({ pid }) => megabytesOf(pid, 'VmHWM')))
      return [
        ...costs.map((one, at) => [`µs of the nodes' CPU for ${what(rounded(sizes[at]))}`, spread(one)]),
        ['the larger over the smaller', pairedRatio(costs[1], costs[0])],
        ['the most memory of a node of the larger, MB', rounded(peak)],
      ]
    }),
  )
}

export const sessions = () =>
  compareSizes(
    (count) => `a write to any of ${count} sessions`,
    [10_000, 100_000],
    async (clients, count) => {
      await spreadOver(clients, count, (client, at) => counterOn(client, `key-${at}`))
      const anyName = () => `key-${Math.floor(Math.random() * count)}`
      return times(256, (at) => () => clients[at % clients.length].action(anyName(), 'write').fire())
    },
  )

/** Whoever gets the lock joins the back of the queue, so its length stays the same. */
export const waiters = () =>
  compareSizes(
    (count) => `a hand-off among ${count} waiters`,
    [1000, 10_000],
    async (clients, count) => {
      const granted = []
      let onGrant
      const join = (client) =>
        client
          .lock('contended')
          .acquire()
          .then(
            (grant) => {
              granted.push({ client, grant })
              onGrant?.()
            },
            (error) => error.code === 'CLOSED' || Promise.reject(error),
          )
      for (let at = 0; at <= count; at++) void join(clients[at % clients.length])
      async function handOn() {
        if (granted.length === 0) await new Promise((resolve) => (onGrant = resolve))
        const { client, grant } = granted.pop()
        void join(client)
        await grant.release()
      }
      return [handOn]
    },
  )

/** Each step publishes one message and waits until one is handled, so the backlog keeps its length. */
export const backlog = () =>
  compareSizes(
    (count) => `a message behind a backlog of ${count}`,
    [10_000, 100_000],
    async (clients, count) => {
      const [client] = clients
      const publish = (one) => one.publish('backlog', 'x'.repeat(256))
      await client.createGroup({ group: 'backlog', topics: ['backlog'], maxPending: 1e6, timeout: '10m' })
      await spreadOver(clients, count, publish)
      // The handler waits for a step to let it go on, so the group rests during the other cluster's turn.
      const handlers = new EventEmitter()
      const arrivals = on(handlers, 'waiting')
      await client.joinGroup('backlog', { handle: () => new Promise((resolve) => handlers.emit('waiting', resolve)) })
      async function handleOne() {
        const [finish] = (await arrivals.next()).value
        finish()
        await publish(client)
      }
      return [handleOne]
    },
  )

/** A waiting run has one task on a person's worklist, and one task that no worker serves. */
export const waitingRuns = () =>
  compareSizes(
    (count) => `a run of five tasks beside ${count} waiting runs`,
    [10_000, 100_000],
    async (clients, count) => {
      const tasks = { ask: { user: 'clerk', form: { ok: 'boolean' } }, fetch: {}, file: { after: ['ask', 'fetch'] } }
      await clients[0].deployWorkflow({ workflow: 'waiting', tasks })
      await spreadOver(clients, count, (client, n) => client.startRun('waiting', { input: { n } }))
      const chain = { tasks: times(5, (at) => `step${at}`), concurrency: 256, onTask: () => undefined }
      const { run } = await chainOn(clients[0], clients[1], chain)
      return Array(chain.concurrency).fill(run)
    },
  )
