// Measures thousands of clients that all lose their node at once.
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { rounded, spread } from '../support/figures.js'
import { keepBusy } from '../support/loop.js'
import { lostAmong, spreadOver, withCluster } from './setup.js'

const CLIENTS = 2000
const KILLS = 5
/** This is longer than the default TTL, so that a lease which is lost to one kill is noticed before the next kill. */
const BETWEEN_KILLS_MS = 12_000
const WRITE_EVERY_MS = 10

export function storm() {
  return withCluster(async ({ servers, endpoints, clients, term }) => {
    const crowd = await spreadOver(clients, CLIENTS, () => connect({ endpoints }))
    const grants = await spreadOver(clients, CLIENTS, (_, at) => crowd[at].lock(`own-${at}`).acquire())
    const lock = clients[0].lock('bystander')
    let slowestMs = 0
    const cycle = async () => {
      await (await lock.acquire()).release()
      await sleep(WRITE_EVERY_MS)
    }
    const stop = keepBusy([cycle], (_, ms) => (slowestMs = Math.max(slowestMs, ms - WRITE_EVERY_MS)))
    await sleep(BETWEEN_KILLS_MS / 2)
    const firstTerm = await term()
    const pauses = []
    for (let kill = 0; kill < KILLS; kill++) {
      const leader = await servers.leader()
      slowestMs = 0
      await servers.restart(leader)
      await sleep(BETWEEN_KILLS_MS)
      pauses.push(slowestMs)
    }
    await stop()
    const rows = [
      [`leases lost of ${rounded(CLIENTS)}, through ${KILLS} leader kills`, `${lostAmong(grants)}`],
      ['terms begun', `${(await term()) - firstTerm}`],
      ["a bystander's slowest lock and release after each kill", `${spread(pauses)} ms`],
    ]
    await Promise.all(crowd.map((client) => client.close()))
    return rows
  })
}
