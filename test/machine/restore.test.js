import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { Timers } from '#src/machine/core/timers.js'
import { Machine } from '#src/machine/machine.js'
import { DelayWorkload, TenantWorkload } from '../support/delay-workload.js'
import { definitionOf } from '../support/machine-driver.js'
import { forSeeds } from '../support/random-protocol.js'
import { Workload } from '../support/workload.js'

const definition = definitionOf('{ protocol: p, places: { slots: 3 }, actions: { read: { hold: slots } } }')

const viewsOf = (machine) => [
  machine.views.waits(),
  machine.views.list().map(({ name }) => [machine.views.describe(name), machine.views.picture(name)]),
]

/** A machine that never stops, beside one that is often restored from its records. */
class Twins {
  records = new Map()

  constructor(newMachine) {
    this.machine = newMachine()
    this.restored = newMachine()
  }

  apply(now, commands) {
    const notices = this.machine.apply(now, commands)
    assert.deepEqual(this.restored.apply(now, commands), notices)
    assert.equal(this.restored.store.hash(), this.machine.store.hash())
    assert.equal(this.restored.nextDue, this.machine.nextDue)
    return notices
  }

  restore(prng) {
    for (const [key, value] of this.restored.store.takeChanges().changes) {
      const onDisk = Buffer.from(key).toString()
      if (value === null) this.records.delete(onDisk)
      else this.records.set(onDisk, value)
    }
    this.restored = new Machine(prng.shuffled(this.records))
    this.restored.time = this.machine.time
    assert.deepEqual(viewsOf(this.restored), viewsOf(this.machine))
  }
}

t.test('a machine restored at any point gives the same events, views and hash, and ends with no records', async (t) => {
  const left = new Set()
  forSeeds(20, (seed) => {
    const ordering = seed % 2 === 1
    const twins = new Twins(() => (ordering ? Machine.forNewCluster() : new Machine()))
    const workload = new Workload(seed, twins, { revoking: true, changing: true, holdsOnly: seed % 3 === 0, ordering })
    const { prng, admin } = workload
    for (let step = 0; step < 150; step++) {
      workload.step()
      if (prng.chance(0.1)) twins.restore(prng)
    }
    const closeSessions = () => {
      for (const { name } of twins.machine.views.list()) workload.do(admin, { type: 'close-session', session: name })
    }
    if (prng.chance(0.5)) closeSessions()
    for (const client of workload.clients) workload.close(client)
    closeSessions()
    workload.close(admin)
    twins.restore(prng)
    assert.equal(twins.machine.nextDue, Infinity)
    for (const key of twins.records.keys()) left.add(key)
  })
  t.same([...left].sort(), ['counters:"all"', 'settings:"all"'])
})

t.test('so does a machine with rates and cooldowns, whose sessions go once their tokens are back', async (t) => {
  const left = new Set()
  forSeeds(12, (seed) => {
    const twins = new Twins(() => Machine.forNewCluster())
    const Kind = seed % 3 === 0 ? TenantWorkload : DelayWorkload
    const workload = new Kind(seed, twins, { revoking: true, changing: true, ordering: seed % 2 === 1 })
    const { prng, admin } = workload
    workload.do(admin, { type: 'upgrade', version: 2 })
    workload.do(admin, { type: 'set-limits', limits: { workPerEntry: prng.pick([1, 256]) } })
    for (let step = 0; step < 150; step++) {
      workload.step()
      if (prng.chance(0.1)) twins.restore(prng)
    }
    for (const client of workload.clients) workload.close(client)
    for (const { name } of twins.machine.views.list()) workload.do(admin, { type: 'close-session', session: name })
    workload.close(admin)
    while (twins.machine.nextDue < Infinity) workload.elapse(Math.max(0, twins.machine.nextDue - workload.now))
    for (const { name } of twins.machine.views.list()) left.add(name)
  })
  t.same([...left], [])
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
  const { constantFrom, nat } = fc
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
