import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { beforeRates, mustCover } from '#src/api/scope-rules.js'
import { checkVersion } from '#src/api/version-gate.js'
import { Machine } from '#src/machine/machine.js'
import { definitionOf, lock, MachineDriver, rate, semaphore } from '../support/machine-driver.js'

const DAY = 86_400_000

/** A driver that runs the entries which the machine asks for, and that can restart from its records. */
class Driver extends MachineDriver {
  records = new Map()

  /** Lets time pass until `time`, and returns how many entries the machine has asked for. */
  runUntil(time) {
    let entries = 0
    for (; this.machine.nextDue <= time; entries++) this.elapse(Math.max(0, this.machine.nextDue - this.now))
    this.elapse(time - this.now)
    return entries
  }

  /** Returns the time at which a waiting request is granted. */
  grantTime(request) {
    while (!request.granted()) this.elapse(Math.max(0, this.machine.nextDue - this.now))
    return this.now
  }

  restart() {
    for (const [key, value] of this.machine.store.takeChanges().changes) {
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
    }
    this.machine = new Machine(this.records)
  }

  markingOf(session = 's') {
    return this.machine.views.describe(session).marking
  }

  get left() {
    return this.markingOf('rate/r').available
  }

  get names() {
    return this.machine.views.list().map(({ name }) => name)
  }
}

const cost = (count, limit = 100) => [rate('r', limit, 1000, count)]

t.test('a saturated rate never exceeds its limit in any window, and reaches 98% of it', async (t) => {
  const driver = new Driver()
  const client = driver.client()
  const times = []
  let waiting
  while (driver.now < 10_000) {
    // The entries come late and at odd times, as they do in a cluster.
    driver.elapse(3)
    if (driver.now % 2001 === 0) driver.restart()
    if (waiting && !waiting.granted()) continue
    if (waiting) times.push(driver.now)
    while ((waiting = client.request(cost(1, 20), { fire: true })).status === 'granted') times.push(driver.now)
  }
  t.ok(times.every((time, at) => at < 20 || time - times[at - 20] >= 1000))
  t.equal(times.length, 200)
  t.ok(times[180] <= 9000 / 0.98)
})

t.test('tokens come back after the grant, whether its holder releases, keeps it or crashes', async (t) => {
  const driver = new Driver()
  const [released, crashed] = [driver.request(cost(30)), driver.request(cost(30)), driver.request(cost(40))]
  const next = driver.request(cost(100))
  driver.runUntil(500)
  released.finish()
  crashed.client.close()
  t.equal(driver.left, 0)
  t.equal(driver.grantTime(next), 1000)
})

t.test('an idle rate is remembered for a month in little memory, and then goes', async (t) => {
  const driver = new Driver()
  const monthly = (count) => [rate('r', 1e9, 30 * DAY, count)]
  for (let step = 0; step < 500; step++) {
    const client = driver.client()
    client.request(monthly(2e6), { fire: true })
    client.close()
    driver.elapse(DAY / 20)
  }
  driver.restart()
  const row = JSON.parse(driver.records.get('session:"rate/r"'))
  t.ok(row.returns[0].length <= 101)
  t.equal(driver.left, 0)
  const entries = driver.runUntil(54 * DAY)
  t.same([entries, driver.names], [0, ['rate/r']], 'no entry is written for a slice that nobody waits for')
  t.ok(driver.left > 0.9e9, 'any entry returns what is due')
  t.same([driver.runUntil(56 * DAY), driver.names, driver.machine.nextDue], [1, [], Infinity])
})

t.test('a try sees tokens that the work limit has not returned yet', async (t) => {
  const driver = new Driver()
  driver.do({ type: 'set-limits', limits: { workPerEntry: 1 } })
  const client = driver.client()
  for (const name of 'abcdef') client.request([rate(name, 1, 100)], { fire: true })
  driver.now = 100
  t.equal(client.request([rate('f', 1, 100)], { mode: 'try' }).status, 'granted')
})

t.test('a lower charge refunds only tokens that have not come back', async (t) => {
  const driver = new Driver()
  const [early, late] = [driver.request(cost(50)), driver.request(cost(50))]
  early.charge('r', 20)
  t.equal(driver.left, 30)
  driver.runUntil(1000)
  driver.request(cost(100))
  late.charge('r', 0)
  t.equal(driver.left, 0, "another grant's tokens are not refunded")
  t.equal(driver.request([lock('k')]).charge('r', 5).status, 'ok', 'a release never fails for its charge')
  t.equal(driver.left, 0)
})

t.test('a higher charge is a debt, which takes a period for each limit that it comes to', async (t) => {
  for (const [charged, expected] of [
    [100, 1000],
    [150, 1500],
    [500, 5000],
  ]) {
    const driver = new Driver()
    driver.request(cost(10)).charge('r', charged)
    t.equal(driver.left, 100 - charged)
    t.equal(driver.grantTime(driver.request(cost(100))), expected)
  }
})

t.test('closing a rate ends its pause and shortens its debt, but keeps what was spent', async (t) => {
  const driver = new Driver()
  driver.request(cost(1)).charge('r', 1e9)
  driver.do({ type: 'pause-rate', name: 'r', ms: DAY })
  driver.do({ type: 'close-session', session: 'rate/r' })
  t.equal(driver.grantTime(driver.request(cost(1))), 1000)
})

t.test('a pause makes everyone wait, also before the rate has been used, and is never shortened', async (t) => {
  const driver = new Driver()
  for (const ms of [2000, 30_000, 10]) driver.do({ type: 'pause-rate', name: 'r', ms })
  driver.restart()
  const request = driver.request([rate('r', 50, 60_000, 50)])
  t.match(driver.machine.views.waits(), [{ blockedBy: 'the rate "r" is paused, and resumes in 30s', delayMs: 30_000 }])
  driver.restart()
  t.equal(driver.grantTime(request), 30_000)
  t.equal(driver.left, 0)
})

t.test('resuming ends a pause at once, and keeps the holders, the waiters and what was spent', async (t) => {
  const driver = new Driver()
  const resume = (name) => driver.do({ type: 'resume-rate', name }).status
  driver.request(cost(60))
  driver.do({ type: 'pause-rate', name: 'r', ms: DAY })
  const [fits, tooMuch] = [driver.request(cost(40)), driver.request(cost(1))]
  driver.restart()
  t.notOk(fits.granted())
  t.same([resume('r'), resume('r')], ['ok', 'ok'])
  t.ok(fits.granted())
  driver.restart()
  t.equal(driver.machine.views.describe('rate/r').holders.length, 2)
  t.equal(driver.grantTime(tooMuch), 1000)

  driver.do({ type: 'pause-rate', name: 'unused', ms: DAY })
  t.same([resume('unused'), resume('unknown')], ['ok', 'ok'])
  for (const name of ['unused', 'unknown'])
    t.throws(() => driver.machine.views.describe(`rate/${name}`), { code: 'NOT_FOUND' })
})

t.test('a grant that is cancelled unseen gives its tokens back', async (t) => {
  const driver = new Driver()
  const unseen = driver.request(cost(100))
  const next = driver.request(cost(100))
  driver.elapse(300)
  driver.restart()
  unseen.cancel()
  t.ok(next.granted())
  t.equal(driver.grantTime(driver.request(cost(1))), 1300)
})

t.test('wrong figures get errors that name the cause', async (t) => {
  const driver = new Driver()
  const errorOf = (...targets) => driver.request(targets).error?.message
  t.match(errorOf(rate('r', 10, 1000, 11)), 'has a limit of 10, so it can never grant a cost of 11')
  t.match(errorOf(rate('r', 0, 1000)), 'needs a limit of at least 1')
  t.match(errorOf(rate('r', -1, 1000)), /"limit" must be a whole number from .* not -1/)
  t.match(errorOf(rate('r', 1, 0)), /"per" must be from 1 to .* not 0/)
  t.match(errorOf({ ...rate('r', 1, 1), action: 'pause' }), 'only the action "spend"')
  t.same(driver.names, [])
  driver.request(cost(1), 'first', { fire: true })
  t.match(errorOf(rate('r', 50, 1000)), /in use with limit 100, and this client says 50; .*session set/)
  t.match(errorOf(rate('r', 100, 2000)), 'in use with per 1000, and this client says 2000')
  t.match(errorOf({ session: 'rate/r', action: 'pause' }), 'ask for the rate itself')
})

t.test('an operator may change a limit while tokens are out', async (t) => {
  const driver = new Driver()
  driver.request(cost(80))
  const next = driver.request(cost(40))
  driver.set({ limit: 30 }, 'rate/r')
  t.equal(driver.left, -50)
  driver.runUntil(1000)
  t.match(driver.machine.views.waits()[0].blockedBy, 'waits for a higher limit')
  driver.set({ limit: 40, per: '1m' }, 'rate/r')
  t.ok(next.granted())
  t.equal(driver.grantTime(driver.request(cost(1))), 61_200)
})

t.test('a wait for a rate says how long it takes, and has no blockers', async (t) => {
  const driver = new Driver()
  const client = driver.client()
  client.request(cost(60))
  driver.elapse(250)
  client.request(cost(40))
  client.request(cost(70))
  const blockedBy = 'the rate "r" has 0 left of 100 per 1s and this costs 70; enough comes back in 1s'
  t.match(driver.machine.views.describe('rate/r').waiters, [{ blockedBy, delayMs: 1000 }])
  t.same(driver.machine.views.waits()[0].blockers, [])
})

t.test('small costs do not starve a large one, even if the period is longer than the usual patience', async (t) => {
  const driver = new Driver()
  const client = driver.client()
  const ask = (count) => client.request([rate('r', 10, 60_000, count)], { fire: true })
  const stream = (until) => {
    for (; driver.now < until; driver.runUntil(driver.now + 6000)) ask(1)
  }
  stream(60_000)
  const large = ask(10)
  stream(120_000)
  t.ok(large.granted())
})

t.test('a request that waits for a rate leaves its semaphores to others, and is then not starved', async (t) => {
  const driver = new Driver()
  const [jobs, tenant] = [semaphore('jobs', 2), semaphore('tenant', 2)]
  driver.do({ type: 'pause-rate', name: 'r', ms: 5000 })
  const compound = driver.request([{ ...jobs, count: 2 }, tenant, ...cost(1)])
  let held = driver.request([jobs, tenant])
  for (let round = 0; round < 4; round++) {
    const next = driver.request([jobs, tenant])
    t.equal(next.status, 'granted')
    held.finish()
    held = next
  }
  driver.runUntil(5000)
  const later = driver.request([jobs])
  t.equal(later.status, 'queued', 'the request reserves once it has its rate')
  driver.do({ type: 'pause-rate', name: 'r', ms: 1000 })
  t.ok(later.granted(), 'and stops reserving when it loses it')
  driver.runUntil(6000)
  held.finish()
  later.finish()
  t.ok(compound.granted())
})

t.test('a request stops reserving a semaphore when it loses a rate that has many other waiters', async (t) => {
  const driver = new Driver()
  const jobs = semaphore('jobs', 2)
  driver.request([jobs])
  driver.request([lock('k')])
  driver.request([{ ...jobs, count: 2 }, ...cost(1)])
  for (let count = 1; count <= 20; count++) driver.request([lock('k'), ...cost(count)])
  const later = driver.request([jobs])
  t.equal(later.status, 'queued')
  driver.do({ type: 'pause-rate', name: 'r', ms: 1000 })
  t.ok(later.granted())
})

t.test("a token's prefixes cover a rate by its own name, except at cluster version 1", async (t) => {
  const allows = (scope, name) => mustCover(scope, name) === undefined
  const [api, r] = ['api', 'r'].map((prefix) => ({ kind: 'client', prefixes: [prefix] }))
  t.same([allows(api, 'rate/api'), allows(r, 'rate/api')], [true, false])
  t.same([allows(beforeRates(api), 'rate/api'), allows(beforeRates(r), 'rate/api')], [false, true])
})

t.test('a watcher hears that a request waits for a rate', async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const client = await cluster.connect()
  const events = []
  client.watchSession('rate/r', (event) => events.push(event))
  const spend = (label) => client.rate('r', { limit: 1, per: '2s' }).run(() => undefined, { label })
  await cluster.await(spend('first'))
  await cluster.await(spend('second'))
  const delayed = events.filter(({ type }) => type === 'delayed')
  t.match(delayed, [{ action: 'spend', label: 'second' }])
  t.ok(delayed.length === 1 && delayed[0].delayMs > 1500 && delayed[0].delayMs <= 2020)
})

const PROTOCOL = `
protocol: p
params: { rest: 500ms }
places: { calls: 4, machine: 1, parts: 1 }
actions:
  call: { spend: { calls: 2 }, per: 1s }
  use: { hold: machine, take: parts, give: parts, cooldown: rest }
  risky: { hold: machine, cooldown: rest, onAbort: park }
  urgent: { hold: machine, preempts: use }
`

t.test("a protocol's action spends tokens that come back after its per", async (t) => {
  const driver = new Driver(PROTOCOL)
  driver.ask('call').abort()
  driver.elapse(400)
  driver.ask('call').finish()
  const next = driver.ask('call')
  t.equal(
    driver.session.waiters[0].blockedBy,
    'place "calls" has 0 tokens and needs 2; enough tokens come back in 600ms',
  )
  t.equal(driver.grantTime(next), 1000)
})

t.test('held tokens cool down however their grant ends, unless it was never seen', async (t) => {
  const endings = {
    finish: [(driver) => driver.ask('use').finish(), 500],
    abort: [(driver) => driver.ask('use').abort(), 500],
    crash: [(driver) => driver.ask('use').client.close(), 500],
    fire: [(driver) => driver.client().ask('use', { fire: true }), 500],
    cancel: [(driver) => driver.ask('use').cancel(), 0],
    park: [
      (driver) => {
        const grant = driver.ask('risky')
        grant.abort()
        driver.elapse(2000)
        driver.resolve(grant, 'rollback')
      },
      2500,
    ],
  }
  for (const [name, [end, expected]] of Object.entries(endings)) {
    const driver = new Driver(PROTOCOL)
    end(driver)
    t.equal(driver.markingOf().parts, 1)
    const next = driver.ask('use')
    t.equal(next.status === 'granted' ? driver.now : driver.grantTime(next), expected, name)
  }
})

t.test('a preempting request waits for the cooldown of its victim', async (t) => {
  const driver = new Driver(PROTOCOL)
  const [victim, urgent] = [driver.ask('use'), driver.ask('urgent')]
  t.equal(victim.recalled().code, 'REVOKED')
  victim.abort()
  t.equal(driver.grantTime(urgent), 500)
})

t.test('a protocol is refused if its delays are incomplete', async (t) => {
  const refusal = (action) => () => definitionOf({ protocol: 'p', places: { a: 1 }, actions: { go: action } })
  t.throws(refusal({ spend: 'a' }), /needs "per"/)
  t.throws(refusal({ hold: 'a', per: '1s' }), /needs "spend"/)
  t.throws(refusal({ take: 'a', cooldown: '1s' }), /needs "hold"/)
  for (const per of [0, -5, 'soon', '367d'])
    t.throws(refusal({ spend: 'a', per }), /expected a param's name or a duration/)
})

t.test('cluster version 1 has no rates, and lets a session have their prefix', async (t) => {
  for (const operation of [
    { type: 'request', targets: cost(1), mode: 'wait' },
    { type: 'end', request: 0, as: 'finish', charges: [] },
    { type: 'pause-rate', name: 'r', ms: 1 },
    { type: 'resume-rate', name: 'r' },
    { type: 'create', session: 's', definition: definitionOf(PROTOCOL) },
  ])
    t.throws(() => checkVersion(operation, 1), /petrel upgrade/)
  const driver = new Driver()
  driver.machine = new Machine()
  const create = (session) => driver.do({ type: 'create', session, definition: definitionOf({ protocol: 'spend' }) })
  t.equal(driver.set({ limit: 5 }, 'rate/other').error.code, 'NOT_FOUND')
  t.equal(create('rate/r').status, 'ok')
  driver.do({ type: 'upgrade', version: 2 })
  t.equal(create('rate/r').status, 'ok')
  t.match(create('rate/other').error.message, 'kept for recipes')
  t.match(driver.request(cost(1)).error.message, 'was created from a protocol')
})

t.test('a rate cannot be owned, since each takeover would use its tokens again', async (t) => {
  const driver = new Driver()
  t.match(driver.request([lock('l'), rate('r', 1, 1000)], 'a', { owner: 'o' }), { error: { code: 'INVALID' } })
  t.match(driver.request([lock('l'), rate('r', 1, 1000)], 'b'), { status: 'granted' })
})
