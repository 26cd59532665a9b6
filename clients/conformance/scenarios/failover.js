// A client's node fails, and the client's program notices nothing.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, stillHolds, TTL_MS } from './checks.js'

/** An election takes part of the time in which a lease must be renewed. */
const ELECTION_TTL_MS = 1.5 * TTL_MS

/** Expects a grant, a place in a queue and a stream of calls to come through the fault unharmed. */
async function survives(s, client, ttlMs, fault) {
  const [lock, session, { add, count }] = [{ lock: s.name }, `lock/${s.name}`, await s.counter()]
  const grant = await client.acquire(lock)
  const waiting = client.acquire(lock)
  await s.untilWaiters(session, 1)
  await (await s.rival()).queue(lock)

  const underWay = [client.fire(add), client.fire(add), client.fire(add)]
  await fault()
  const calls = [...underWay, client.fire(add)]
  await Promise.all([...calls, sleep(ttlMs + 500)])
  assert.equal(await count(), calls.length)
  await stillHolds(s, session, grant)
  assert.equal(await grant.release(), true)
  await stillHolds(s, session, await waiting)
}

const throughLink = (fault) => async (s) => {
  const [via] = s.cluster.nodes
  const client = await s.client({ via, ttlMs: TTL_MS })
  await survives(s, client, TTL_MS, () => void client.link[fault]({ nodes: [via] }))
}

export const scenarios = {
  "the client's node resets its connections": throughLink('cut'),
  "the client's node stops answering": throughLink('freeze'),

  async 'connecting passes over a dead node and a silent one'(s) {
    const [link, [dead, silent]] = [await s.link(), s.cluster.nodes]
    link.cut({ nodes: [dead] })
    link.freeze({ nodes: [silent] })
    const client = await s.connect({ endpoints: link.endpoints, discover: false, token: s.token })
    await stillHolds(s, `lock/${s.name}`, await client.acquire({ lock: s.name }))
  },

  async 'connecting fails when no node answers'(s) {
    const link = await s.link()
    link.cut()
    await fails(s.connect({ endpoints: link.endpoints, token: s.token, retryForMs: 500 }), 'UNAVAILABLE')
  },

  'the leader freezes': {
    alone: true,
    async play(s) {
      const via = await s.cluster.leader()
      const client = await s.client({ via, ttlMs: ELECTION_TTL_MS })
      await survives(s, client, ELECTION_TTL_MS, () => s.cluster.freeze(via))
    },
  },

  'the leader dies, and was the only node that the client was given': {
    alone: true,
    async play(s) {
      const leader = await s.cluster.leader()
      const client = await s.connect({ endpoints: [leader.endpoint], token: s.token, ttlMs: ELECTION_TTL_MS })
      await survives(s, client, ELECTION_TTL_MS, () => s.cluster.kill(leader))
    },
  },
}
