// Takes real nodes through two large steps, beside other clients whose leases are short.
import { eventually } from '#chaos/process/child.js'
import { statusOf } from '#src/cli/commands/status.js'
import { connect } from 'petrel'
import { rounded, times } from '../support/figures.js'
import { lostAmong, spreadOver, withCluster } from './setup.js'
import { PROBE_FLAGS, watchStalls } from './stalls.js'

const BYSTANDERS = 20
const PATIENCE_MS = 120_000

export function endings({ waiters: size }) {
  const scene = async ({ servers, endpoints, clients, term }) => {
    const [admin] = clients
    const countOf = async (what) =>
      Math.max(...(await admin.status()).nodes.map(({ vitals }) => vitals?.counts[what] ?? 0))
    const bystanders = await Promise.all(times(BYSTANDERS, () => connect({ endpoints, ttl: '2s' })))
    const rows = []

    async function measure(name, begin, isOver) {
      await statusOf(endpoints)
      const grants = await Promise.all(bystanders.map((client, at) => client.lock(`bystander-${at}`).acquire()))
      const [firstTerm, stalls, began] = [await term(), watchStalls(servers.nodes), performance.now()]
      await begin()
      await eventually(isOver, PATIENCE_MS)
      const seconds = rounded((performance.now() - began) / 1000)
      const longest = stalls()
      const harm = `${(await term()) - firstTerm} elections; ${lostAmong(grants)} of ${BYSTANDERS} bystanders' locks lost`
      rows.push([name, `${seconds} s; ${harm}`], ['its longest stall', longest])
      await Promise.all(grants.map((grant) => grant.release()))
    }

    const holder = await connect({ endpoints })
    await spreadOver([holder], size, (client, at) => client.lock(`held-${at}`).acquire())
    await measure(`a client ends with ${rounded(size)} grants`, () => holder.close(), async () => (await countOf('sessions')) <= BYSTANDERS) // prettier-ignore

    await admin.createSession('s', { protocol: 'p', places: { slots: 1 }, actions: { use: { hold: 'slots' } } })
    await admin.action('s', 'use').acquire()
    const refused = (error) => error.code === 'REVOKED' || Promise.reject(error)
    const waits = times(size, (at) => clients[at % clients.length].action('s', 'use').acquire().catch(refused))
    await eventually(async () => (await countOf('waiters')) >= size, PATIENCE_MS)
    const close = () => Promise.all([admin.closeSession('s'), ...waits])
    await measure(`a session closes with ${rounded(size)} waiters`, close, async () => (await countOf('waiters')) === 0)
    await Promise.all(bystanders.map((client) => client.close()))
    return rows
  }
  return withCluster(scene, { nodeFlags: PROBE_FLAGS })
}
