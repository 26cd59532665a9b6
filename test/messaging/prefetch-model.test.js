// Compares a slot with prefetch to a naive model under random operations, restoring the machine from its records on the way.
import assert from 'node:assert/strict'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { LIMITS } from '#src/api/limits.js'
import { Machine } from '#src/machine/machine.js'
import { createGroup } from '../support/fillers.js'
import { MachineDriver } from '../support/machine-driver.js'

const [ATTEMPTS, TIMEOUT_MS, TTL_MS, GRACE_MS] = [2, 10_000, 60_000, 1000]
const LONG = 'x'.repeat(LIMITS.partLength)

/** The messages in order, of which the first `claimed` are with the primary. */
class Model {
  queue = []
  parked = []
  claimed = 0
  state = 'null'
  prefetch = 1
  pipelined = false
  /** The most claims that recent failures allow. */
  window = Infinity

  get most() {
    return this.pipelined ? this.prefetch : 1
  }

  claim() {
    for (; this.claimed < Math.min(this.most, this.window, this.queue.length); this.claimed++) {
      const run = this.queue.slice(0, this.claimed + 1)
      const length = run.slice(1).reduce((sum, one) => sum + one.length, 0)
      if (run.length > 1 && (run.some((one) => one.suspect) || length > LIMITS.prefetchLength)) return
    }
  }

  commit(state) {
    this.queue.shift()
    this.claimed--
    this.state = state
    if (++this.window >= this.prefetch) this.window = Infinity
  }

  fail(cost) {
    const [first] = this.queue
    if (this.most > 1 || this.claimed > 1) this.window = this.prefetch > 1 ? 1 : Infinity
    first.attempts += cost
    if (first.attempts === ATTEMPTS) this.parked.push(this.queue.shift().id)
    this.claimed = 0
  }

  crash() {
    if (this.claimed === 0) return
    if (this.queue[0].suspect || (this.most === 1 && this.claimed === 1)) return this.fail(1)
    for (const one of this.queue.slice(0, this.claimed)) one.suspect = true
    this.claimed = 0
  }
}

function run(seed, counts) {
  const [prng, driver, model, records] = [new Prng(seed), new MachineDriver(), new Model(), new Map()]
  const admin = driver.client({ ttl: LIMITS.maxTtlMs })
  const stale = []
  let [consumer, join, highest] = [undefined, 0, 0]

  const confirmRole = () => consumer.do({ type: 'ack', inbox: { seq: join }, through: Number.MAX_SAFE_INTEGER })
  function rejoin() {
    consumer = driver.client({ ttl: TTL_MS })
    join = consumer.seq
    model.pipelined = prng.chance(0.8)
    consumer.do({ type: 'join', group: 'g', name: 'i', site: 'main', pipelined: model.pipelined || undefined })
    confirmRole()
  }
  function update() {
    model.prefetch = prng.pick([1, 2, 5, 30])
    const settings = { attempts: ATTEMPTS, timeout: TIMEOUT_MS, backoff: 0, prefetch: model.prefetch }
    admin.do({ ...createGroup('g', settings), update: true })
  }
  function publish(parts) {
    let upload
    for (let index = 0; index < parts; index++) upload = admin.do({ type: 'part', upload, index, text: LONG }).id
    const { id } = admin.do({ type: 'publish', topic: 'g', body: { text: '1', upload } })
    model.queue.push({ id, attempts: 0, length: 1 + parts * LONG.length })
  }
  function delivered() {
    const heads = []
    for (let after = 0, next; (next = driver.machine.messaging.next(consumer.lease, { seq: join }, after));) {
      after = (next.head ?? next).position
      if (next.head) heads.push(next.head)
    }
    return heads
  }
  const report = (type, fence, rest) => consumer.do({ type, join, fence, ...rest })

  const anyTime = {
    publish: () => publish(0),
    burst: () => [0, 0, 0, 0].forEach(publish),
    publishLong: () => publish(6),
    update,
    confirmRole,
    quit: () => (consumer.close(), (model.claimed = 0), rejoin()),
    crash: () => (driver.elapse(TTL_MS + 1), model.crash(), rejoin()),
    outOfTurn(claims) {
      const fence = prng.pick([0, ...stale.slice(-3), ...claims.slice(1).map(({ position }) => position)])
      const { error } = prng.chance(0.5)
        ? report('commit', fence, { state: '0' })
        : report('fail', fence, { cause: 'no' })
      assert.equal(error?.code, 'REVOKED')
    },
    restore() {
      for (const [key, value] of driver.machine.store.takeChanges().changes) {
        if (value === null) records.delete(key)
        else records.set(key, value)
      }
      driver.machine = new Machine(prng.shuffled(records))
    },
  }
  const commit = ([{ position }]) => (report('commit', position, { state: `${position}` }), model.commit(`${position}`))
  const withClaim = {
    commit,
    commitAgain: commit,
    slowCommits(claims) {
      for (const claim of claims.slice(0, 3)) {
        if (claim !== claims[0]) driver.elapse(TIMEOUT_MS)
        consumer.renew()
        commit([claim])
      }
    },
    fail: ([{ position }]) => (report('fail', position, { cause: 'no' }), model.fail(1)),
    postpone([{ position }]) {
      report('fail', position, { cause: 'full', excused: true })
      driver.elapse(1000)
      model.fail(0)
    },
    fallSilent: () => (driver.elapse(TIMEOUT_MS + 2 * GRACE_MS), model.crash(), confirmRole(), confirmRole()),
  }

  update()
  rejoin()
  for (let step = 0, claims = []; step < 100; step++) {
    const [name, move] = prng.pick(Object.entries({ ...anyTime, ...(claims.length > 0 && withClaim) }))
    consumer.renew()
    move(claims)
    model.claim()
    const [before, what] = [claims.map(({ position }) => position), `seed ${seed}, step ${step}: ${name}`]
    claims = delivered()
    const expected = model.queue
      .slice(0, model.claimed)
      .map(({ id, attempts }, at) => [id, attempts + 1, at === 0 ? model.state : claims[at - 1]?.position])
    assert.deepEqual(
      claims.map(({ id, work }) => [id, work.attempt, work.state ?? work.follows]),
      expected,
      what,
    )
    for (const { position } of claims.filter(({ position }) => !before.includes(position))) {
      assert.ok(position > highest, what)
      highest = position
    }
    stale.push(...before.filter((fence) => !claims.some(({ position }) => position === fence)))
    const { pending, parkedById } = driver.machine.messaging.groups.find('g')
    assert.deepEqual([pending, [...parkedById].map(({ id }) => id)], [model.queue.length, model.parked], what)
    if (claims.length > 1) counts.ahead++
    if (model.queue[0]?.suspect) counts.suspect++
  }
  counts.parked += model.parked.length
}

t.test('the claims, attempts and state of a slot are those of a naive model', async (t) => {
  const counts = { ahead: 0, suspect: 0, parked: 0 }
  for (let seed = 1; seed <= 20; seed++) run(seed, counts)
  for (const [what, count] of Object.entries(counts)) t.ok(count > 30, `${what}: ${count}`)
})
