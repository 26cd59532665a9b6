import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { Timers } from '#src/machine/timers.js'
import { definitionOf } from '../support/machine-driver.js'

const definition = definitionOf(`
protocol: p
patience: 200ms
places: { slots: 3, full: 0, empty: 2 }
actions:
  read: { hold: slots }
  write: { hold: { slots: 3 }, onAbort: park }
  urgent: { hold: { slots: 2 }, priority: 1 }
  put: { take: empty, give: full, onAbort: finish }
  get: { take: full, give: empty, instant: true, when: running.read < 2 }
`)
const { oneof, record, constant, constantFrom, nat } = fc
const session = constantFrom('s', '\ud800', '\ud801')
const name = constantFrom('x', 'y')
const enroll = nat(3)
const action = constantFrom('read', 'write', 'urgent', 'put', 'get')
const target = oneof(
  { weight: 5, arbitrary: record({ session: constant('s'), action }) },
  record({ session, action, participant: record({ name, enroll }) }),
  record({ recipe: constant('lock'), name, action: constant('lock') }),
)
const operation = oneof(
  {
    weight: 6,
    arbitrary: record({
      type: constant('request'),
      targets: fc.array(target, { minLength: 1, maxLength: 2 }),
      mode: constantFrom('wait', 'wait', 'try'),
    }),
  },
  { weight: 3, arbitrary: record({ type: constant('end'), request: nat(6), as: constantFrom('finish', 'abort') }) },
  record({ type: constant('cancel'), request: nat(6) }),
  record({ type: constantFrom('enroll', 'leave', 'retract'), session, name, enroll }),
  record({ type: constant('resolve'), session, fence: nat(10), as: constantFrom('finish', 'rollback') }),
)
const step = record({ client: nat(4), ms: constantFrom(0, 0, 10, 150), operation, restore: fc.boolean() })

function checkTokens(machine) {
  const { marking, holders } = machine.getSession('s')
  const held = (weights) => holders.reduce((sum, holder) => sum + (weights[holder.action] ?? 0), 0)
  assert(Object.values(marking).every((tokens) => tokens >= 0))
  assert.equal(marking.slots + held({ read: 1, write: 3, urgent: 2 }), 3)
  assert.equal(marking.full + marking.empty + held({ put: 1 }), 2)
}

t.test('a machine restored at any point gives the same events, views and hash, and conserves tokens', async (t) => {
  const property = fc.property(fc.array(step, { minLength: 40, maxLength: 120 }), (steps) => {
    const replayed = new Machine()
    let restored = new Machine()
    const records = new Map()
    const leases = []
    let now = 0
    const apply = (command) => {
      const notices = replayed.apply(now, [command])
      assert.deepEqual(restored.apply(now, [command]), notices)
      for (const { client, event } of notices) if (event.type === 'ended') delete leases[client]
      return notices.at(-1)?.event
    }
    const operate = (client, ...operations) => {
      const lease = (leases[client] ??= { id: apply({ type: 'open', ttl: 1500, tag: 0, client }).lease, seq: 0 })
      apply({ type: 'batch', client, lease: lease.id, seq: lease.seq, ack: lease.seq, operations })
      lease.seq += operations.length
    }
    operate('0', ...['s', '\ud800', '\ud801'].map((session) => ({ type: 'create', session, definition })))
    for (const { client, ms, operation, restore } of steps) {
      now += ms
      operate(String(client), operation)
      checkTokens(replayed)
      if (!restore) continue
      for (const [key, value] of restored.store.takeChanges().changes) {
        const onDisk = Buffer.from(key).toString()
        if (value === null) records.delete(onDisk)
        else records.set(onDisk, value)
      }
      restored = new Machine([...records].reverse())
      assert.equal(restored.store.hash(), replayed.store.hash())
      assert.deepEqual(restored.getSession('s'), replayed.getSession('s'))
    }
  })
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 100 }))
})

t.test('a checkpoint holds only what changed', async (t) => {
  const machine = new Machine()
  const batch = (seq, operations) =>
    machine.apply(0, [{ type: 'batch', client: 'c', lease: 1, seq, ack: seq, operations }])
  machine.apply(0, [{ type: 'open', ttl: 1000, tag: 0, client: 'c' }])
  const creations = Array.from({ length: 500 }, (_, at) => ({ type: 'create', session: `s${at}`, definition }))
  batch(0, creations)
  const before = machine.store.takeChanges()
  batch(500, [{ type: 'request', targets: [{ session: 's7', action: 'read' }], mode: 'wait' }])
  const { changes, hash } = machine.store.takeChanges()
  t.same(changes.map(([key]) => key).sort(), ['counters:"all"', 'lease:1', 'request:"1/500"', 'session:"s7"'])
  t.not(hash, before.hash)
})

t.test('timers agree with a plain map', async (t) => {
  const change = fc.tuple(constantFrom('set', 'set', 'delete', 'take'), nat(20), nat(50))
  const property = fc.property(fc.array(change, { minLength: 50, maxLength: 200 }), (changes) => {
    const timers = new Timers()
    const model = new Map()
    for (const [kind, owner, time] of changes) {
      if (kind === 'take') {
        const due = [...model.keys()].filter((key) => model.get(key) <= time / 4)
        assert.deepEqual(timers.takeDue(time / 4).sort(), due.sort())
        for (const key of due) model.delete(key)
      } else for (const side of [timers, model]) side[kind](owner, time)
      assert.equal(timers.nextDue, Math.min(...model.values()))
    }
  })
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }))
})

t.test('state with a table of a newer version is refused', async (t) => {
  t.throws(() => new Machine([['novelty:1', '{}']]), /table "novelty" of a newer version/)
})
