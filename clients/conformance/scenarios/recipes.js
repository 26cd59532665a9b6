// Each thing that can be held, without faults except for a late grant.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, has, heldBy, stillHolds, UNUSED } from './checks.js'

export const scenarios = {
  async 'a lock excludes others, and its own client too'(s) {
    // The name has characters that mean something in a URL.
    const lock = { lock: `${s.name} a/b?c#d%2F é🔒` }
    const [client, rival, session] = [await s.client(), await s.rival(), `lock/${lock.lock}`]
    const grant = await client.acquire(lock)
    await stillHolds(s, session, grant)
    assert.deepEqual([await rival.try(lock), await client.try(lock)], [null, null])
    assert.equal(await grant.release(), true)
    const next = await rival.try(lock)
    assert.ok(next.fence > grant.fence)
    assert.equal(await grant.release(), true)
    assert.deepEqual(await s.usage(session), heldBy(next))
  },

  async 'a semaphore counts permits'(s) {
    const [client, session] = [await s.client(), `semaphore/${s.name}`]
    const permits = (count) => ({ semaphore: s.name, permits: 3, count })
    const two = await client.acquire(permits(2))
    assert.equal(await client.try(permits(2)), null)
    const one = await client.acquire(permits(1))
    assert.deepEqual(await s.usage(session), heldBy(two, one))
    await fails(client.acquire({ semaphore: s.name, permits: 4 }), 'INVALID')
  },

  async 'readers share a lock, and a writer waits for them'(s) {
    const [client, session] = [await s.client(), `rwLock/${s.name}`]
    const side = (action) => ({ rwLock: s.name, action })
    const readers = [await client.acquire(side('read')), await client.acquire(side('read'))]
    assert.deepEqual(await s.usage(session), heldBy(...readers))
    const writing = client.acquire(side('write'))
    await s.untilWaiters(session, 1)
    for (const reader of readers) await reader.release()
    await stillHolds(s, session, await writing)
  },

  async 'a barrier opens for its last party'(s) {
    const [client, barrier] = [await s.client(), { barrier: s.name, parties: 3 }]
    const parties = [client.fire(barrier), client.fire(barrier)]
    await s.untilWaiters(`barrier/${s.name}`, 2)
    await (await s.rival()).acquire(barrier)
    await Promise.all(parties)
    assert.deepEqual(await s.usage(`barrier/${s.name}`), UNUSED)
  },

  async 'an election has one leader, whose value anyone can read'(s) {
    const [one, other, election] = [await s.client(), await s.client(), { election: s.name }]
    assert.equal(await one.leader(s.name), null)
    const term = await one.acquire(election, { value: { url: 'one' } })
    const campaign = other.acquire(election, { value: ['other'] })
    await s.untilWaiters(`election/${s.name}`, 1)
    assert.deepEqual(await other.leader(s.name), { value: { url: 'one' }, fence: term.fence })
    await term.release()
    const { fence } = await campaign
    has((await s.api(`GET /v1/elections/${s.name}`)).leader, { value: ['other'], fence })
  },

  async 'all takes everything in one step, or nothing'(s) {
    const [client, rival] = [await s.client(), await s.rival()]
    const [lock, permit] = [{ lock: s.name }, { semaphore: s.name, permits: 1 }]
    const blocker = await rival.acquire(permit)
    const waiting = client.acquire({ all: [lock, permit] })
    await s.untilWaiters(`semaphore/${s.name}`, 1)
    assert.deepEqual((await s.usage(`lock/${s.name}`)).fences, [])
    await blocker.release()
    const grant = await waiting
    for (const recipe of ['lock', 'semaphore']) await stillHolds(s, `${recipe}/${s.name}`, grant)
    await grant.release()
    assert.ok(await rival.try({ all: [lock, permit] }))
  },

  async 'an action finishes on release, fire or return, and not on abort or throw'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    assert.equal(await (await client.acquire(add)).abort(), true)
    await fails(client.hold(add, 'throw'), 'THROWN')
    await s.until(() => s.usage(s.name), UNUSED)
    assert.equal(await count(), 0)
    await (await client.acquire(add)).release()
    const [fired, held] = [await client.fire(add), await client.hold(add, 'return')]
    assert.ok(held.fence > fired.fence)
    assert.deepEqual([await s.usage(s.name), await count()], [UNUSED, 3])
  },

  async 'a session is created once, and mistakes get their codes'(s) {
    const client = await s.client()
    const protocol = 'protocol: p\nparams: { size: 1 }\nplaces: { slots: size }\nactions: { use: { hold: slots } }\n'
    await client.createSession(s.name, protocol, { size: 2 })
    await client.createSession(s.name, protocol, { size: 2 })
    assert.deepEqual((await s.session(s.name)).marking, { slots: 2 })
    await fails(client.createSession(s.name, protocol, { size: 3 }), 'INVALID')
    await fails(client.createSession(`${s.name}-bad`, { protocol: 'p', actions: { use: { hold: 'no' } } }), 'INVALID')
    await fails(client.acquire({ session: s.name, action: 'missing' }), 'NOT_FOUND')
    await fails(client.acquire({ session: `${s.name}-missing`, action: 'use' }), 'NOT_FOUND')
    await fails(client.acquire({ lock: '' }), 'INVALID')
  },

  async 'an owned grant outlives its client, and goes to the same owner'(s) {
    const [one, other, lock] = [await s.client(), await s.client(), { lock: s.name }]
    const grant = await one.acquire(lock, { owner: 'me' })
    await one.close()
    assert.deepEqual(await s.usage(`lock/${s.name}`), heldBy(grant))
    const again = await other.acquire(lock, { owner: 'me' })
    assert.equal(again.fence, grant.fence)
    await again.release()
    assert.deepEqual(await s.usage(`lock/${s.name}`), UNUSED)
  },

  async 'a rate makes a request wait for the next window'(s) {
    const [client, rate] = [await s.client(), { rate: s.name, limit: 2, per: 3000, cost: 2 }]
    const began = performance.now()
    await (await s.rival()).acquire(rate)
    await client.fire(rate)
    assert.ok(performance.now() - began > 0.9 * rate.per, 'the rate was spent twice in one window')
  },

  async 'a charge corrects the cost of a rate'(s) {
    const [client, rival] = [await s.client(), await s.rival()]
    const costing = (cost) => ({ rate: s.name, limit: 10, per: 600_000, cost })
    const grant = await client.acquire(costing(8))
    assert.equal(await rival.try(costing(3)), null)
    await fails(grant.charge('another', 1), 'INVALID')
    await grant.charge(s.name, 2)
    await grant.release()
    assert.equal(await rival.try(costing(9)), null)
    assert.ok(await rival.try(costing(8)))
  },

  async "a rate's grant that arrives late is replaced"(s) {
    const [client, session, per] = [await s.client(), `rate/${s.name}`, 8000]
    const thaw = client.link.freeze({ only: 'replies' })
    const call = client.acquire({ rate: s.name, limit: 1, per })
    const late = await s.untilHeld(session)
    await sleep(0.15 * per)
    thaw()
    const grant = await call
    assert.ok(grant.fence > late, 'the client handed over a grant that was 15% of a window old')
    await stillHolds(s, session, grant)
  },
}
