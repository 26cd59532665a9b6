// Measures the cost of an operation at two sizes of state. Both clusters run at once and are measured in turn, so that
// noise affects both alike.
import { rounded, spread, times } from '../support/figures.js'
import { counterOn } from '../support/petrel.js'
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
      return [
        ...costs.map((one, at) => [`µs of the nodes' CPU for ${what(rounded(sizes[at]))}`, spread(one)]),
        ['the larger over the smaller', pairedRatio(costs[1], costs[0])],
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
