import assert from 'node:assert/strict'
import t from 'tap'
import { operationSchema } from '#src/api/commands.js'
import { RECIPE_NAMES } from '#src/api/recipes.js'
import { Machine } from '#src/machine/machine.js'
import { definitionOf } from '../support/machine-driver.js'
import { forSeeds } from '../support/random-protocol.js'
import { LONG_TTL, Workload } from '../support/workload.js'

const ODD = ['constructor', '__proto__', 'toString', '0', '\ud800', 'a/b']
const definition = definitionOf(`
protocol: odd
params: { constructor: 2, toString: text }
places: { constructor: constructor }
actions:
  constructor: { hold: constructor, onAbort: park }
  toString: { hold: { constructor: 1000000 }, priority: 9007199254740991, preempts: "0" }
  "0": { take: constructor, priority: -9007199254740991, maxHold: 1, when: 'int(params.toString) < 5' }
  a/b: { instant: true }
together: [{ a/b: constructor }]
`)

/** Anything that the wire allows, with names and numbers that often hit something. */
function oddOperation({ prng }, client) {
  const maybe = (fields) => Object.fromEntries(Object.entries(fields).filter(() => prng.chance(0.2)))
  const name = () => prng.pick(ODD.slice(0, prng.pick([2, 6])))
  const number = () => prng.pick([Math.floor(prng.next() * client.seq), Math.floor(prng.next() * 30), 2 ** 53 - 1])
  const session = () => prng.pick(['s', name(), name(), `${prng.pick(RECIPE_NAMES)}/${prng.pick([name(), 'k', ''])}`])
  const action = () =>
    prng.pick([name(), name(), prng.pick(['a', 'b', 'lock', 'acquire', 'read', 'write', 'wait', 'lead'])])
  const value = () => prng.pick([0, 1, 2, 3, -1, 1e5, 1e9, 2 ** 53 - 1, '2', '', 'x', true])
  const params = (of) => Object.fromEntries([[prng.pick([name(), 'permits', 'parties', 'size']), of()]])
  const enrolment = () =>
    prng.pick([{ name: name(), enroll: number() }, ...client.enrolments.map((one) => one.participant)])
  const usual = {
    lock: 'lock',
    semaphore: 'acquire',
    rwLock: 'write',
    barrier: 'wait',
    election: 'lead',
    rate: 'spend',
  }
  const target = (recipe = prng.pick(RECIPE_NAMES)) =>
    prng.chance(0.5)
      ? { session: session(), action: action(), ...maybe({ participant: enrolment() }) }
      : {
          recipe,
          name: name(),
          action: usual[recipe],
          ...maybe({ action: action(), params: params(value), count: prng.pick([1, 2, 1e9]) }),
        }
  const request = () => ({
    type: 'request',
    targets: Array.from({ length: prng.pick([0, 1, 1, 1, 1, 2, 2, 64]) }, () => target()),
    mode: prng.pick(['wait', 'wait', 'try']),
    ...maybe({ fire: true, label: name(), owner: name(), adopt: number() }),
  })
  return prng.pick([
    ...Array(8).fill(request),
    () => ({ type: 'create', session: session(), definition }),
    () => ({ type: 'enroll', session: session(), name: name(), ...maybe({ role: prng.pick([name(), 'x']) }) }),
    () => ({ type: prng.pick(['retract', 'leave']), session: session(), ...enrolment() }),
    () => ({ type: 'end', request: number(), as: prng.pick(['finish', 'abort']) }),
    () => ({ type: 'cancel', request: number() }),
    () => ({ type: 'resolve', session: session(), fence: number(), as: prng.pick(['finish', 'rollback']) }),
    () => ({ type: 'set', session: session(), params: params(() => prng.pick([value(), value(), null])) }),
    () => ({ type: 'close-session', session: session() }),
  ])()
}

t.test('nothing that the wire allows stops the machine, and a refusal changes nothing', async (t) => {
  const statuses = new Set()
  forSeeds(12, (seed) => {
    const machine = new Machine()
    const records = new Map()
    const workload = new Workload(seed, { machine, apply: machine.apply.bind(machine) }, { revoking: true })
    const { prng } = workload
    const changedKeys = () =>
      machine.store.takeChanges().changes.flatMap(([key, value]) => {
        const before = records.get(key) ?? null
        records.set(key, value)
        return before === value ? [] : key
      })
    workload.clients.push(workload.open(LONG_TTL))
    for (const session of ODD.slice(0, 2)) workload.do(workload.admin, { type: 'create', session, definition })
    for (let step = 0; step < 400; step++) {
      if (prng.chance(0.4)) workload.step()
      const client = prng.pick([workload.admin, ...workload.clients])
      const operation = JSON.parse(JSON.stringify(oddOperation(workload, client)))
      assert(operationSchema.safeParse(operation).success)
      changedKeys()
      const { status } = workload.do(client, operation)
      statuses.add(status)
      // Ending a grant that has been taken away is answered with the reason, and still confirms it.
      if (status !== 'failed' || operation.type === 'end') continue
      assert.deepEqual(changedKeys(), [`lease:${client.lease}`], JSON.stringify(operation))
    }
    changedKeys()
    const restored = new Machine([...records].filter(([, value]) => value !== null))
    // A restored machine learns the log's time from its next entry, and needs it to say when a rate's tokens return.
    for (const one of [machine, restored]) one.apply(workload.now, [])
    assert.deepEqual(restored.views.waits(), machine.views.waits())
    for (const { name } of machine.views.list())
      assert.deepEqual(restored.views.describe(name), machine.views.describe(name))
  })
  t.same([...statuses].sort(), ['blocked', 'failed', 'granted', 'ok', 'queued'])
})
