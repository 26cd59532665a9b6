import assert from 'node:assert/strict'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { LIMITS } from '#src/api/limits.js'
import { Machine } from '#src/machine/machine.js'
import { definitionOf, lock, rate } from '../support/machine-driver.js'

const definition = definitionOf(`{ protocol: p, places: { free: 1 }, actions: {
  low: { hold: free, maxHold: 900 }, high: { hold: free, priority: 1, preempts: low, onAbort: park } } }`)

/** Makes HTTP callers' calls on a machine, and on a twin that is restored from its records before each entry. */
class Caller {
  machine = new Machine()
  twin = new Machine()
  records = new Map()
  prng = new Prng(1)
  now = 0
  count = 0

  apply(...commands) {
    this.restoreTwin()
    const notices = this.machine.apply(this.now, commands)
    assert.deepEqual(this.twin.apply(this.now, commands), notices)
    assert.deepEqual([this.twin.store.hash(), this.twin.nextDue], [this.machine.store.hash(), this.machine.nextDue])
    return notices.at(-1)?.event
  }

  restoreTwin() {
    for (const [key, value] of this.twin.store.takeChanges().changes) {
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
    }
    this.twin = new Machine(this.prng.shuffled(this.records))
  }

  tables() {
    this.restoreTwin()
    return [...new Set([...this.records.keys()].map((key) => key.split(':')[0]))].sort()
  }

  compose(operation, lease, more) {
    const terms = {
      id: `call ${this.count++}`,
      digest: '',
      keyed: false,
      memo: '',
      before: this.now + LIMITS.callLifeMs,
    }
    return { type: 'call', client: 'http:c', tag: '', lease, ...terms, operations: [operation], ...more }
  }

  call(operation, lease, more) {
    const event = this.apply(this.compose(operation, lease, more))
    return event.answer ?? event.why
  }

  open(ttl = LIMITS.maxTtlMs) {
    return this.call({ type: 'open', ttl }).number
  }
}

const request = (target, options) => ({ type: 'request', targets: [target], mode: 'wait', ...options })

t.test('no copy of a call runs again, however late it comes', async (t) => {
  const caller = new Caller()
  const first = caller.compose(request(lock('a'), { fire: true }), caller.open(), { keyed: true })
  const { answer } = caller.apply(first)
  caller.now = LIMITS.receiptMs - 1
  const repeat = { ...first, before: caller.now + LIMITS.callLifeMs }
  t.same(caller.apply(repeat).answer, answer)
  caller.now = repeat.before - 1
  t.same(caller.apply(repeat).answer, answer)
  caller.now++
  t.same([caller.apply(first).why, caller.apply(repeat).why], ['late', 'late'])
  t.same([caller.machine.counts.lastFence, caller.machine.receiptCount], [1, 0])
})

/** Returns a caller whose cluster has room for one session, which a held lock takes. */
function crowdedCaller(version) {
  const caller = new Caller()
  caller.call({ type: 'upgrade', version })
  caller.call({ type: 'set-limits', limits: { sessions: 1 } })
  const lease = caller.open()
  const { fence } = caller.call(request(lock('a')), lease).reply
  const first = caller.compose(request(lock('b'), { fire: true }), lease, { keyed: true })
  const attemptAt = (now) => ({ ...first, before: (caller.now = now) + LIMITS.callLifeMs })
  return { caller, attemptAt, makeRoom: () => caller.call({ type: 'end', fence, as: 'finish' }, lease) }
}

t.test('a call that was refused for want of room runs at a later attempt with its key, and only once', async (t) => {
  const { caller, attemptAt, makeRoom } = crowdedCaller(2)
  const [heldUp, first] = [attemptAt(1), attemptAt(2)]
  t.match(caller.apply(first), { replayed: false, retryable: true, answer: { reply: { error: { code: 'LIMIT' } } } })
  const second = attemptAt(1000)
  t.match(caller.apply(second), { replayed: false, retryable: true })
  makeRoom()
  t.same(
    [heldUp, first, second].map((copy) => caller.apply(copy).why),
    ['late', 'late', 'late'],
    'a copy of an attempt from before the refusal does not run',
  )
  const { answer } = caller.apply(attemptAt(2000))
  t.same(answer.reply, { status: 'granted', fence: 2, done: true })
  t.match(caller.apply(first), { replayed: true, answer })
  t.match(caller.apply(attemptAt(1999 + LIMITS.receiptMs)), { replayed: true, answer })
  t.equal(caller.machine.counts.lastFence, 2)
})

t.test('at cluster version 1 such a refusal is replayed, as the first release does', async (t) => {
  const { caller, attemptAt, makeRoom } = crowdedCaller(1)
  const { answer } = caller.apply(attemptAt(1))
  makeRoom()
  t.strictSame(caller.apply(attemptAt(1000)), { type: 'answered', tag: '', answer, replayed: true })
})

t.test('at the limit on receipts nothing begins, and a grant can still be finished', async (t) => {
  const caller = new Caller()
  caller.call({ type: 'set-limits', limits: { receipts: 16 } })
  const lease = caller.open()
  for (let made = 2; made < 16; made++) caller.call(request(lock(`${made}`)), lease)
  t.equal(caller.call(request(lock('more')), lease), 'full')
  t.same(caller.call({ type: 'end', fence: 1, as: 'finish' }, lease).reply, { status: 'ok' })
})

t.test('refused calls past the limit on receipts do not keep others from giving back for long', async (t) => {
  const caller = new Caller()
  caller.call({ type: 'set-limits', limits: { receipts: 16 } })
  const lease = caller.open()
  caller.call(request(lock('a')), lease)
  while (caller.call({ type: 'end', fence: 99, as: 'finish' }, lease, { keyed: true }) !== 'full');
  caller.now += LIMITS.callLifeMs
  t.same(caller.call({ type: 'end', fence: 1, as: 'finish' }, lease).reply, { status: 'ok' })
})

const doneWith = (calls, requests = []) => ({ done: { calls, requests } })

function upgradedCaller(version = 2) {
  const caller = new Caller()
  caller.call({ type: 'upgrade', version })
  return caller
}

t.test('a receipt that is given up lasts as long as a copy of its call can run, and no longer', async (t) => {
  const caller = upgradedCaller()
  const lease = caller.open()
  const first = caller.compose(request(lock('a'), { fire: true }), lease, { keyed: true })
  const { answer } = caller.apply(first)
  // A proxy has repeated the call without its caller's knowledge.
  const repeat = { ...first, before: first.before + 5000 }
  caller.apply(repeat)
  caller.call({ type: 'close' }, lease, doneWith([first.id, 'unknown']))
  caller.now = repeat.before - 1
  t.same(caller.apply(repeat).answer, answer)
  caller.now++
  t.same([caller.apply(first).why, caller.apply(repeat).why], ['late', 'late'])
  t.same([caller.machine.counts.lastFence, caller.machine.receiptCount], [1, 0])
})

t.test('receipts can be given up in a cluster that is full of them, but not at version 1', async (t) => {
  for (const [version, expected] of [
    [1, 'full'],
    [2, 'granted'],
  ]) {
    const caller = upgradedCaller(version)
    caller.call({ type: 'set-limits', limits: { receipts: 16 } })
    const lease = caller.open()
    const fire = (more) => caller.call(request(lock('a'), { fire: true }), lease, more)
    const ids = Array.from({ length: 16 }, (_, index) => `key ${index}`)
    for (const id of ids) {
      caller.now += LIMITS.callLifeMs
      fire({ id, keyed: true })
    }
    caller.now += LIMITS.callLifeMs
    t.equal(fire(), 'full')
    const answer = fire(doneWith(ids))
    t.equal(answer.reply?.status ?? answer, expected)
  }
})

t.test('the outcome of a wait is forgotten when its own caller is done with it', async (t) => {
  const caller = upgradedCaller()
  const lease = caller.open()
  const stranger = caller.call({ type: 'open', ttl: 60_000 }, undefined, { client: 'http:d' }).number
  caller.call(request(lock('a')), lease)
  const { number } = caller.call(request(lock('a'), { timeoutMs: 1 }), lease)
  const code = () => caller.machine.httpRequests.statusOf('http:c', lease, number).error.code
  caller.now = 10
  caller.call(request(lock('b')), stranger, { client: 'http:d', ...doneWith([], [number]) })
  t.equal(code(), 'TIMEOUT')
  caller.call(request(lock('c')), lease, doneWith([], [number]))
  t.equal(code(), 'CLOSED')
})

t.test("one token's callers cannot use up the receipts of another", async (t) => {
  const caller = upgradedCaller()
  caller.call({ type: 'set-limits', limits: { receipts: 32 } })
  const [busy, quiet] = ['a', 'b'].map((name) => {
    caller.call({ type: 'create-token', name, digest: name.repeat(64), scope: { kind: 'client', prefixes: [''] } })
    return { token: name.repeat(16), keyed: true }
  })
  const open = (sender) => caller.call({ type: 'open', ttl: LIMITS.maxTtlMs }, undefined, sender)
  const leases = []
  for (let answer; (answer = open(busy)) !== 'full';) leases.push(answer.number)
  for (const lease of leases) caller.call({ type: 'close' }, lease, busy)
  t.ok(caller.machine.receiptCount > 48)
  t.match([open(quiet), open(quiet), open(quiet)], [{ reply: { status: 'ok' } }, { reply: { status: 'ok' } }, 'full'])
})

t.test('a lease has one request for a fence, so confirming a take-over cannot end the heir', async (t) => {
  const caller = new Caller()
  const [first, second] = [caller.open(), caller.open()]
  const own = (lease) => caller.call(request(lock('a'), { owner: 'me' }), lease).reply
  const refused = { status: 'failed', error: { code: 'INVALID' } }
  t.match([own(first), own(first), own(second), own(first)], [{ fence: 1 }, refused, { fence: 1 }, refused])
  caller.call({ type: 'end', fence: 1, as: 'abort' }, first)
  t.match(caller.machine.views.describe('lock/a').holders, [{ lease: second, revoked: false }])
  t.match(own(first), { status: 'granted', fence: 1 })
})

t.test('a wait that was fired is known to have been, after its lease has ended', async (t) => {
  const caller = new Caller()
  const [holder, waiter] = [caller.open(), caller.open()]
  caller.call(request(lock('a')), holder)
  const { number } = caller.call(request(lock('a'), { fire: true }), waiter)
  caller.apply(caller.compose({ type: 'close' }, holder), caller.compose({ type: 'close' }, waiter))
  t.same(caller.machine.httpRequests.statusOf('http:c', waiter, number), { status: 'granted', fence: 2, done: true })
})

t.test('random calls survive a restore, recall every revoked grant, and leave nothing behind', async (t) => {
  for (let seed = 1; seed <= 5; seed++) {
    const [caller, prng] = [new Caller(), new Prng(seed)]
    const { httpRequests, views } = caller.machine
    const leases = [caller.open(), caller.open(), caller.open(8000)]
    const asked = [0]
    for (let step = 0; step < 150; step++) {
      caller.now += prng.whole(0, 200)
      const [lease, name] = [prng.pick(leases), prng.pick(['ann', 'bob'])]
      const fence = caller.machine.counts.lastFence - prng.whole(0, 2)
      const target = { session: 's', action: prng.pick(['low', 'high']), participant: prng.pick([name, undefined]) }
      const operation = prng.pick([
        ...[{}, { fire: true }, { timeoutMs: 300 }, { owner: name }, { adopt: fence }].map((how) =>
          request(target, how),
        ),
        { type: 'create', session: 's', definition },
        { type: 'enroll', session: 's', name },
        { type: 'leave', session: 's', name },
        { type: 'end', fence, as: prng.pick(['finish', 'abort']) },
        { type: 'cancel', request: prng.pick(asked.slice(-4)) },
        prng.chance(0.2)
          ? { type: 'close-session', session: 's' }
          : { type: 'resolve', session: 's', fence, as: 'finish' },
      ])
      const { number } = caller.call(operation, lease, { keyed: prng.chance(0.1) })
      if (operation.type === 'request') asked.push(number ?? 0)
      for (const holder of views.list().flatMap((session) => views.describe(session.name).holders)) {
        if (!holder.revoked || holder.lease === null) continue
        assert.ok(httpRequests.leaseStatus('http:c', holder.lease).recalls.some(({ fence }) => fence === holder.fence))
      }
    }
    caller.call({ type: 'close-session', session: 's' })
    caller.now += LIMITS.maxTtlMs
    caller.apply()
    t.same(caller.tables(), ['counters'], `seed ${seed}`)
  }
})

t.test('a cluster founded from this state keeps the grants, and nothing else of its HTTP callers', async (t) => {
  const caller = new Caller()
  const lease = caller.open()
  caller.call(request(lock('b'), { fire: true }), lease)
  for (const timeoutMs of [1, 100]) caller.call(request(lock('a'), { timeoutMs }), lease, { keyed: true })
  for (const machine of [caller.machine, caller.twin]) machine.resetForNewCluster(0, 0)
  caller.now += 100
  caller.apply()
  t.same(caller.tables(), ['counters', 'lease', 'request', 'session', 'settings'])
})

t.test('a refresh that is superseded leaves the lease without the grant', async (t) => {
  const caller = new Caller()
  const lease = caller.open()
  const asked = request(lock('a'), { targets: [lock('a'), rate('r', 100, 1000, 1)], supersede: 'k' })
  const { number, reply } = caller.call(asked, lease)
  caller.call(asked, lease)
  const refresh = { type: 'refresh', request: number, fence: reply.fence, mode: 'wait' }
  t.match(caller.call(refresh, lease).reply, { error: { code: 'SUPERSEDED' } })
  t.match(caller.call({ type: 'end', fence: reply.fence, as: 'finish' }, lease).reply, { error: { code: 'NOT_FOUND' } })
})
