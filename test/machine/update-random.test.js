// Replaces protocols at random under load, on a machine that never stops and on one that is often restored.
import assert from 'node:assert/strict'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { Machine } from '#src/machine/machine.js'
import { definitionOf, MachineDriver, semaphore } from '../support/machine-driver.js'

const SESSIONS = ['s', 'u']
const ACTIONS = ['a', 'b', 'c', 'd']

/** Tokens are only held or spent, so all of them must be back once every grant has ended. */
function randomProtocol(prng) {
  const places = { p: 'size', q: prng.whole(2, 4), ...(prng.chance(0.6) && { e: 3 }) }
  const names = ACTIONS.filter((name) => name < 'c' || prng.chance(0.8))
  const grouped = prng.chance(0.3) ? prng.pick([['a', 'b'], { a: 2 }]) : undefined
  const place = () => prng.pick(Object.keys(places))
  const randomAction = (name) => ({
    hold: prng.chance(0.3) ? [place(), place()] : place(),
    priority: prng.whole(0, 2),
    onAbort: name === 'a' ? 'rollback' : prng.pick(['rollback', 'finish', 'park']),
    ...(prng.chance(0.2) && { cooldown: prng.pick([50, 400]) }),
    ...(prng.chance(0.2) && { spend: place(), per: prng.pick([50, 400]) }),
    ...(prng.chance(0.2) && { when: 'running.a == 0' }),
    ...(name >= 'c' && prng.chance(0.2) && { turns: 'round-robin' }),
    ...(name >= 'c' && prng.chance(0.1) && { instant: true }),
    ...(name !== 'a' && prng.chance(0.15) && { preempts: 'a' }),
  })
  const actions = Object.fromEntries(names.map((name) => [name, randomAction(name)]))
  const params = { size: prng.whole(2, 4) }
  return { protocol: 'random', params, places, actions, patience: 200, ...(grouped && { together: [grouped] }) }
}

const viewsOf = ({ views, memory }) => [
  views.waits(),
  views.list().map(({ name }) => views.describe(name)),
  memory.used,
]

class TwinDriver extends MachineDriver {
  twin = Machine.forNewCluster()
  records = new Map()

  apply(...commands) {
    const expected = this.twin.apply(this.now, structuredClone(commands)).map(({ event }) => event)
    const events = super.apply(...commands)
    assert.deepEqual(events, expected)
    assert.equal(this.twin.store.hash(), this.machine.store.hash())
    assert.equal(this.twin.nextDue, this.machine.nextDue)
    return events
  }

  restore(prng) {
    for (const [key, value] of this.twin.store.takeChanges().changes) {
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
    }
    this.twin = new Machine(prng.shuffled(this.records))
    this.twin.time = this.machine.time
    assert.deepEqual(viewsOf(this.twin), viewsOf(this.machine))
  }

  settle() {
    while (this.machine.nextDue <= this.now) this.apply()
  }
}

function run(seed) {
  const prng = new Prng(seed)
  const driver = new TwinDriver()
  const admin = driver.client()
  const clients = [driver.client(), driver.client(), driver.client()]
  const requests = []
  const update = (session) =>
    admin.do({ type: 'update-session', session, definition: definitionOf(randomProtocol(prng)) })
  const target = () => ({ session: prng.pick(SESSIONS), action: prng.pick(ACTIONS) })
  const holders = () =>
    SESSIONS.flatMap((session) => driver.machine.views.describe(session).holders.map((one) => ({ session, ...one })))
  const ask = (targets, options) => {
    const client = prng.pick(clients)
    const seq = client.seq
    requests.push({ ...client.request(targets, options), seq })
  }
  const steps = [
    () => ask([target()], prng.pick([{}, {}, {}, { owner: 'o' }, { priority: 1 }, { fire: true }, { mode: 'try' }])),
    () => ask([target()]),
    () => ask([target()], { fair: { key: prng.pick(['k', 'l']), weight: 1 } }),
    () =>
      ask([target(), prng.pick([target(), semaphore('m', 3, 2)])], prng.pick([{}, { fair: { key: 'k', weight: 2 } }])),
    () => requests.length > 0 && prng.pick(requests)[prng.pick(['finish', 'abort', 'cancel'])](),
    () => {
      const { client, seq } = requests.length > 0 ? prng.pick(requests) : {}
      client?.do({ type: 'refresh', request: seq, mode: 'wait' })
    },
    () => holders().some(({ parked, fence }) => parked && (ask([], { adopt: fence }), true)),
    () => update(prng.pick(SESSIONS)),
    () => prng.chance(0.3) && admin.do({ type: 'set', session: 's', params: { size: prng.whole(2, 4) } }),
    () => driver.elapse(prng.whole(1, 150)),
  ]
  SESSIONS.forEach(update)
  admin.do({ type: 'set-limits', limits: { workPerEntry: prng.pick([1, 4, 256]) } })
  for (let step = 0; step < 200; step++) {
    prng.pick(steps)()
    if (prng.chance(0.15)) driver.restore(prng)
  }

  // Ending every grant again and again must serve all waiters, except those that lack partners or ask for too much.
  for (let round = 0, quiet = 0; quiet < 2; round++) {
    assert.ok(round < 1000, 'the waiters never run out')
    driver.elapse(1000)
    driver.settle()
    const held = holders()
    quiet = held.length > 0 || driver.machine.nextDue < driver.now + 60_000 ? 0 : quiet + 1
    const waiting = new Set(driver.machine.views.waits().map(({ id }) => id))
    for (const request of requests.splice(0)) {
      if (waiting.has(`${request.client.lease}/${request.seq}`)) requests.push(request)
      else request.finish()
    }
    for (const { session, fence, lease } of held)
      if (lease === null) admin.do({ type: 'resolve', session, fence, as: 'finish' })
  }
  for (const session of SESSIONS) {
    const { marking, definition } = driver.machine.views.describe(session)
    assert.deepEqual(marking, { ...definition.places, p: definition.params.size })
  }
  for (const { blockedBy } of driver.machine.views.waits()) assert.match(blockedBy, /together|needs|guard is false/)

  for (const client of clients) client.close()
  for (const session of SESSIONS) admin.do({ type: 'close-session', session })
  admin.close()
  driver.settle()
  driver.restore(prng)
  assert.deepEqual([...driver.records.keys()].sort(), ['counters:"all"', 'settings:"all"'])
}

t.test('random updates lose no token and no waiter, and a restored machine behaves the same', async (t) => {
  for (let seed = 1; seed <= 8; seed++) t.doesNotThrow(() => run(seed), `seed ${seed}`)
})
