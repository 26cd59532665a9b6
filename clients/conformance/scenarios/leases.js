// The rules of "Holding safely" in docs/http.md.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, heldBy, PAST_TTL_MS, stillHolds, TTL_MS, UNUSED, yieldsInTime } from './checks.js'

/** Takes a lock under a short lease. */
async function holding(s, options) {
  const client = await s.client({ ttlMs: TTL_MS, ...options })
  const lock = { lock: s.name }
  return { client, lock, session: `lock/${s.name}`, grant: await client.acquire(lock) }
}

export const scenarios = {
  async 'a grant and a wait outlast the TTL'(s) {
    const { client, lock, session, grant } = await holding(s)
    const waiting = client.acquire(lock)
    await sleep(PAST_TTL_MS)
    await stillHolds(s, session, grant)
    assert.equal(await grant.release(), true)
    await stillHolds(s, session, await waiting)
  },

  'a grant outlasts a busy program': {
    needs: 'busy',
    async play(s) {
      const driver = s.ownDriver()
      const { session, grant } = await holding(s, { driver })
      await grant.send('busy', { ms: PAST_TTL_MS })
      await stillHolds(s, session, grant)
    },
  },

  async 'a client that is cut off lets go before its successor is granted'(s) {
    const { client, lock, grant } = await holding(s)
    client.link.freeze()
    await yieldsInTime(s, lock, grant)
    assert.equal(await grant.lost(), 'LEASE_LOST')
    assert.equal(await grant.release(), false)
  },

  async 'the deadline counts from when a renewal was sent'(s) {
    const { client, lock, grant } = await holding(s)
    // The answers to the last renewals come late. A client that counts from an answer outlasts its lease by the delay.
    client.link.delay(0.3 * TTL_MS, { only: 'replies' })
    await sleep(0.4 * TTL_MS)
    client.link.freeze({ only: 'requests' })
    await yieldsInTime(s, lock, grant)
  },

  async 'a loss ends the waits too, and the next call takes a new lease'(s) {
    const { client, lock, session, grant } = await holding(s)
    const waiting = client.acquire(lock)
    await s.untilWaiters(session, 1)
    const mend = client.link.cut()
    // The cut may also have caught the answer which says that the request waits.
    await fails(waiting, 'LEASE_LOST', 'OUTCOME_UNKNOWN')
    await s.until(() => s.usage(session), UNUSED)
    mend()
    const next = await client.acquire(lock)
    assert.ok(next.fence > grant.fence)
    assert.equal(await grant.held(), false)
    assert.equal(await grant.release(), false)
    await stillHolds(s, session, next)
  },

  async 'a paused process learns of its loss, and leaves its successor alone'(s) {
    const driver = s.ownDriver()
    const { lock, session, grant } = await holding(s, { driver })
    driver.signal('SIGSTOP')
    const successor = await (await s.rival()).acquire(lock)
    driver.signal('SIGCONT')
    assert.equal(await grant.lost(), 'LEASE_LOST')
    assert.equal(await grant.release(), false)
    assert.deepEqual(await s.usage(session), heldBy(successor))
  },

  async 'a renewal does not extend a revoked grant'(s) {
    const { client, lock, session, grant } = await holding(s)
    const other = await client.acquire({ lock: `${s.name}-other` })
    await s.revoke(session, grant.fence)
    await yieldsInTime(s, lock, grant)
    assert.equal(await grant.lost(), 'REVOKED')
    await stillHolds(s, `${session}-other`, other)
  },

  async 'a revoked grant moves on when its holder ends it, and not before'(s) {
    const { session, grant } = await holding(s, { ttlMs: 4 * TTL_MS })
    await s.revoke(session, grant.fence)
    const [{ revokedUntil }] = (await s.session(session)).holders
    assert.equal(await grant.lost(), 'REVOKED')
    await sleep(300)
    assert.deepEqual(await s.usage(session), heldBy(grant), 'the client gave back a grant whose work had not stopped')
    assert.equal(await grant.release(), false)
    await s.until(() => s.usage(session), UNUSED)
    assert.ok(Date.now() < Date.parse(revokedUntil), 'the grant ended only because its time ran out')
  },

  async 'a grant whose recall has overtaken it is not held'(s) {
    const [lock, session] = [{ lock: s.name }, `lock/${s.name}`]
    const [client, rival] = [await s.client({ ttlMs: TTL_MS }), await s.rival()]
    const first = await rival.acquire(lock)
    const waiting = client.acquire(lock)
    await s.untilWaiters(session, 1)
    await sleep(300)
    // The news of the grant is held back on its connection, while renewals get through on new ones.
    const thaw = client.link.freeze({ only: 'replies', openNow: true })
    await first.release()
    await s.revoke(session, await s.untilHeld(session))
    await rival.acquire(lock)
    thaw()
    const grant = await waiting.catch(() => null)
    if (grant) assert.equal(await grant.held(), false, 'the client holds what the cluster has given to another')
    else await fails(waiting, 'REVOKED', 'LEASE_LOST', 'OUTCOME_UNKNOWN')
  },

  async 'a block whose grant is revoked fails, and does not finish its action'(s) {
    const [client, { add, count }] = [await s.client({ ttlMs: TTL_MS }), await s.counter()]
    const block = client.hold(add, 'awaitLoss')
    await s.revoke(s.name, await s.untilHeld(s.name))
    await fails(block, 'REVOKED')
    await s.until(() => s.usage(s.name), UNUSED)
    assert.equal(await count(), 0)
  },

  async 'closing ends grants and waits without waiting for the TTL'(s) {
    const [client, lock] = [await s.client(), { lock: s.name }]
    const grant = await client.acquire(lock)
    const waiting = client.acquire(lock)
    await s.untilWaiters(`lock/${s.name}`, 1)
    await client.close()
    await fails(waiting, 'CLOSED')
    await yieldsInTime(s, lock, grant)
    await fails(client.acquire(lock), 'CLOSED')
  },
}
