// Measures the cost of an operation at two sizes of state. Both clusters run at once and are measured in turn, so that
// noise affects both alike.
import { median, rounded, spread, times } from '../support/figures.js'
import { measureLoop } from '../support/loop.js'
import { counterOn } from '../support/petrel.js'
import { spreadOver, withCluster } from './setup.js'

const WARM_SECONDS = 15
const TURNS = 7
const TURN_SECONDS = 2

function compareSizes(what, sizes, prepare) {
  return withCluster((small) =>
    withCluster(async (large) => {
      const sides = []
      for (const [at, { servers, clients }] of [small, large].entries()) {
        const steps = await prepare(clients, sizes[at])
        await measureLoop(servers, steps, WARM_SECONDS)
        sides.push({ servers, steps, costs: [] })
      }
      for (let turn = 0; turn < TURNS; turn++) {
        for (const { servers, steps, costs } of sides)
          costs.push((await measureLoop(servers, steps, TURN_SECONDS)).nodesCpu)
      }
      const [before, after] = sides.map(({ costs }) => costs)
      return [
        ...sides.map(({ costs }, at) => [`µs of the nodes' CPU for ${what(rounded(sizes[at]))}`, spread(costs)]),
        ['the larger over the smaller', median(after.map((cost, turn) => cost / before[turn])).toFixed(2)],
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
