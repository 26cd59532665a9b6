// Waits that end without a grant leave nothing behind. The leases here are long, so only the client can see to that.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, has, heldBy, stillHolds, UNUSED } from './checks.js'

async function blocked(s) {
  const lock = { lock: s.name }
  return { client: await s.client(), lock, session: `lock/${s.name}`, first: await (await s.rival()).acquire(lock) }
}

async function queued(s, options) {
  const { client, lock, session, first } = await blocked(s)
  const waiting = client.acquire(lock, options)
  await s.untilWaiters(session, 1)
  return { client, session, first, waiting }
}

export const scenarios = {
  async 'a request that is abandoned in doubt is rolled back'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    const other = await client.acquire({ lock: s.name })
    const thaw = client.link.freeze({ only: 'replies' })
    const call = client.acquire(add, { timeoutMs: 1000 })
    await s.untilHeld(s.name)
    await fails(call, 'OUTCOME_UNKNOWN')
    thaw()
    await s.until(() => s.usage(s.name), UNUSED)
    assert.equal(await count(), 0)
    await stillHolds(s, `lock/${s.name}`, other)
  },

  async 'a request that arrives after it was abandoned holds nothing'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    const thaw = client.link.freeze({ only: 'requests' })
    await fails(client.acquire(add, { timeoutMs: 500 }), 'OUTCOME_UNKNOWN', 'UNAVAILABLE')
    thaw()
    await sleep(1000)
    await s.until(() => s.usage(s.name), UNUSED)
    assert.equal(await count(), 0)
  },

  async 'a timeout withdraws the request'(s) {
    const { client, lock, session, first } = await blocked(s)
    const began = performance.now()
    await fails(client.acquire(lock, { timeoutMs: 500 }), 'TIMEOUT')
    assert.ok(performance.now() - began > 450, 'the wait ended before its timeout')
    assert.deepEqual(await s.usage(session), heldBy(first))
  },

  async 'a try never queues'(s) {
    const { client, lock, session, first } = await blocked(s)
    assert.equal(await client.try(lock), null)
    assert.deepEqual(await s.usage(session), heldBy(first))
    await first.release()
    await stillHolds(s, session, await client.try(lock))
  },

  'a cancelled wait leaves the queue': {
    needs: 'cancel',
    async play(s) {
      const { session, first, waiting } = await queued(s)
      await waiting.cancel()
      await fails(waiting, 'CANCELLED')
      await s.until(() => s.usage(session), heldBy(first))
    },
  },

  'a cancelled wait gives back a grant that was on its way': {
    needs: 'cancel',
    async play(s) {
      const { client, session, first, waiting } = await queued(s)
      const thaw = client.link.freeze()
      await first.release()
      await s.untilHeld(session)
      await waiting.cancel()
      thaw()
      await fails(waiting, 'CANCELLED')
      await s.until(() => s.usage(session), UNUSED)
    },
  },

  async 'waiters are served by priority, and keep their places when connections break'(s) {
    const { client, lock, session, first } = await blocked(s)
    const waits = []
    for (const options of [{ label: 'second' }, { label: 'third' }, { label: 'first', priority: 1 }]) {
      waits.push(client.acquire(lock, options))
      await s.untilWaiters(session, waits.length)
    }
    client.link.cut()()
    await first.release()
    for (const [label, wait] of Object.entries({ first: waits[2], second: waits[0], third: waits[1] })) {
      const grant = await wait
      has((await s.session(session)).holders[0], { label, fence: grant.fence })
      await grant.release()
    }
    assert.deepEqual(await s.usage(session), UNUSED)
  },

  async 'a wait that an operator ends fails with REVOKED'(s) {
    const { session, waiting } = await queued(s, { fair: 'tenant' })
    const [{ id, fair }] = (await s.session(session)).waiters
    assert.equal(fair?.key, 'tenant')
    await s.api(`POST /v1/sessions/${encodeURIComponent(session)}/cancel`, { id })
    await fails(waiting, 'REVOKED')
  },
}
