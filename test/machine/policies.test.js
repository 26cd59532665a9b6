import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { barrier, lock, MachineDriver, semaphore } from '../support/machine-driver.js'

/** A driver whose machine is restored from its records before each entry, beside one that never stops. */
class RestoringDriver extends MachineDriver {
  twin = Machine.forNewCluster()
  records = new Map()

  apply(...commands) {
    for (const [key, value] of this.machine.store.takeChanges().changes) {
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
    }
    this.machine = new Machine([...this.records].reverse())
    const expected = this.twin.apply(this.now, structuredClone(commands)).map(({ event }) => event)
    const events = super.apply(...commands)
    assert.deepEqual(events, expected)
    assert.equal(this.machine.store.hash(), this.twin.store.hash())
    return events
  }

  setQuota(pattern, quota) {
    return this.do({ type: 'set-quota', pattern, quota })
  }

  unsetQuota(pattern) {
    return this.do({ type: 'unset-quota', pattern })
  }

  paramsOf(session) {
    return this.machine.views.describe(session).definition.params
  }

  waitersOf(session) {
    return this.machine.views.describe(session).waiters.map(({ label }) => label)
  }
}

const bare = (name, count = 1) => ({ recipe: 'semaphore', name, action: 'acquire', count })
const rate = (name, params, count = 1) => ({ recipe: 'rate', name, action: 'spend', params, count })
const keyed = { supersede: 'k' }

t.test('a request supersedes only the waiter for the same things with the same key', async (t) => {
  const driver = new RestoringDriver()
  const holder = driver.request([lock('a')], 'holder', keyed)
  const first = driver.request([lock('a')], 'first', keyed)
  driver.request([lock('a')], 'other key', { supersede: 'j' })
  const pair = driver.request([lock('a'), lock('b')], 'pair', keyed)
  const second = driver.request([lock('a')], 'second', keyed)
  t.equal(first.recalled().code, 'SUPERSEDED')
  t.same(driver.waitersOf('lock/a'), ['other key', 'pair', 'second'])
  driver.request([lock('b'), lock('a')], 'new pair', keyed)
  t.equal(pair.recalled().code, 'SUPERSEDED')
  t.same([holder.recalled(), second.recalled(), driver.holdersOf('lock/a')], [undefined, undefined, ['holder']])
})

t.test('a request that is refused supersedes nobody, and one that is granted at once does', async (t) => {
  for (const mode of ['wait', 'try']) {
    const driver = new RestoringDriver()
    driver.request([semaphore('s', 2)], 'holder')
    driver.set({ permits: 2 }, 'semaphore/s')
    const large = driver.request([semaphore('s', 2, 3)], 'large', keyed)
    t.equal(driver.request([semaphore('s', 2, 2)], 'blocked', { ...keyed, mode: 'try' }).status, 'blocked')
    t.equal(driver.request([semaphore('s', 2)], 'invalid', { ...keyed, owner: 'o', fire: true }).status, 'failed')
    t.equal(large.recalled(), undefined)
    t.equal(driver.request([semaphore('s', 2)], 'small', { ...keyed, mode }).status, 'granted')
    t.same([large.recalled().code, driver.waitersOf('semaphore/s')], ['SUPERSEDED', []])
  }
})

t.test('a waiter that has the same owner and the same key is ended once', async (t) => {
  const driver = new RestoringDriver()
  driver.request([lock('a')], 'holder')
  const first = driver.request([lock('a')], 'first', { ...keyed, owner: 'o' })
  driver.request([lock('a')], 'second', { ...keyed, owner: 'o' })
  t.same([first.recalled().code, driver.waitersOf('lock/a')], ['SUPERSEDED', ['second']])
  t.equal(driver.events.filter(({ type }) => type === 'recalled').length, 1)
})

t.test('cancelling ends a waiter, lets those behind it go, and never ends a grant', async (t) => {
  const driver = new RestoringDriver()
  const holder = driver.request([semaphore('s', 2)], 'holder')
  const large = driver.request([semaphore('s', 2, 2)], 'large')
  const small = driver.request([semaphore('s', 2)], 'small')
  const cancel = (id, session = 'semaphore/s') => driver.do({ type: 'cancel-waiter', session, id })
  const { id } = driver.machine.views.describe('semaphore/s').waiters[0]
  t.equal(cancel(id, 'lock/other').error.code, 'NOT_FOUND')
  t.equal(cancel(`${holder.client.lease}/0`).error.code, 'NOT_FOUND')
  t.equal(cancel(id).status, 'ok')
  t.same(large.recalled(), { code: 'REVOKED', message: 'an operator cancelled the wait' })
  t.ok(small.granted())
  t.equal(cancel(id).error.code, 'NOT_FOUND')
})

t.test('each setting comes from the most specific pattern that has it', async (t) => {
  const driver = new RestoringDriver()
  driver.setQuota('semaphore/t-vip', { permits: 4 })
  driver.setQuota('semaphore/t-vip*', { permits: 3 })
  driver.setQuota('semaphore/t-*', { permits: 2 })
  driver.setQuota('semaphore/t-1', { maxWaiters: 5 })
  driver.setQuota('semaphore/*', { permits: 1 })
  for (const [name, permits] of Object.entries({ 't-vip': 4, 't-vip2': 3, 't-1': 2, 't-': 2, 't-*': 2, t: 1 })) {
    driver.request([bare(name)])
    t.same(driver.paramsOf(`semaphore/${name}`), { permits }, name)
  }
  t.match(driver.request([bare('t-1', 3)]).error, { code: 'INVALID', message: /can never grant 3/ })
  t.match(driver.setQuota('lock/*', { permits: 1 }).error, { code: 'INVALID', message: /begin with "semaphore\/"/ })
  t.equal(driver.setQuota('lock/*', {}).error.code, 'INVALID')
  t.equal(driver.unsetQuota('lock/*').error.code, 'NOT_FOUND')
})

t.test('session set wins over a quota, and a quota over the code', async (t) => {
  const driver = new RestoringDriver()
  const permits = () => driver.paramsOf('semaphore/s').permits
  driver.request([semaphore('s', 1)], 'a')
  t.match(driver.request([bare('s')]).error, { code: 'INVALID', message: /needs permits, and no quota/ })
  const waiter = driver.request([semaphore('s', 1)], 'b')
  driver.setQuota('semaphore/*', { permits: 2 })
  t.ok(waiter.granted())
  t.equal(driver.request([semaphore('s', 3)], 'c').status, 'queued')
  driver.set({ permits: 1 }, 'semaphore/s')
  t.same([permits(), driver.holdersOf('semaphore/s')], [1, ['a', 'b']])
  driver.set({ permits: null }, 'semaphore/s')
  t.equal(permits(), 2)
  driver.unsetQuota('semaphore/*')
  t.same([permits(), driver.holdersOf('semaphore/s')], [3, ['a', 'b', 'c']])
})

t.test('a session whose code has no number keeps the last one until a request states another', async (t) => {
  const byQuota = (driver, permits) =>
    permits ? driver.setQuota('semaphore/s', { permits }) : driver.unsetQuota('semaphore/s')
  for (const change of [byQuota, (driver, permits) => driver.set({ permits }, 'semaphore/s')]) {
    const driver = new RestoringDriver()
    change(driver, 2)
    const holder = driver.request([bare('s', 2)])
    const waiter = driver.request([bare('s', 2)])
    change(driver, null)
    t.equal(driver.request([bare('s')]).error.code, 'INVALID')
    holder.finish()
    t.ok(waiter.granted())
    t.equal(driver.request([semaphore('s', 3)]).status, 'granted')
    t.match(driver.request([semaphore('s', 4)]).error.message, /in use with permits 3/)
  }
})

t.test('a quota gives a rate its limit and period, and a barrier its parties', async (t) => {
  const driver = new RestoringDriver()
  const spend = (...target) => driver.request([rate(...target)], 'r', { fire: true })
  driver.do({ type: 'pause-rate', name: 'api', ms: 10 })
  driver.setQuota('rate/*', { limit: 2 })
  driver.elapse(1000)
  t.match(spend('api').error.message, /needs per/)
  t.equal(spend('api', { per: 60_000 }).status, 'granted')
  t.same(driver.paramsOf('rate/api'), { limit: 2, per: 60_000 })
  driver.setQuota('rate/*', { limit: 2, per: 60_000 })
  t.match(spend('api', { limit: 9, per: 5 }, 3).error.message, /limit of 2, so it can never/)
  t.equal(spend('api').status, 'granted')
  const third = spend('api')
  t.equal(third.status, 'queued')
  driver.setQuota('rate/api', { limit: 3 })
  t.ok(third.granted())

  const parties = [1, 2].map(() => driver.request([barrier('b', 3)]))
  driver.setQuota('barrier/b', { parties: 2 })
  t.ok(parties.every((party) => party.granted()))
})

t.test('a change reaches many sessions over several entries', async (t) => {
  const driver = new RestoringDriver()
  const client = driver.client()
  const targetsFrom = (first) => Array.from({ length: 50 }, (_, at) => semaphore(`t-${first + at}`, 1))
  for (const first of [100, 150, 200, 250]) client.request(targetsFrom(first))
  client.request([semaphore('u', 1)])
  driver.do({ type: 'set-limits', limits: { workPerEntry: 16 } })
  const changed = () => driver.machine.views.list().filter(({ name }) => driver.paramsOf(name).permits === 2).length
  driver.setQuota('semaphore/t-*', { permits: 2 })
  t.ok(changed() < 100)
  t.equal(client.request([bare('t-299')]).status, 'granted')
  while (driver.machine.nextDue === 0) driver.elapse(1)
  t.equal(changed(), 200)
})

t.test('maxWaiters refuses only a request that would make the queue longer', async (t) => {
  const driver = new RestoringDriver()
  driver.setQuota('*', { maxWaiters: 1 })
  driver.request([lock('a')], 'holder')
  driver.request([lock('a')], 'first', keyed)
  t.match(driver.request([lock('b'), lock('a')]).error, { code: 'LIMIT', message: /"lock\/a" has maxWaiters 1/ })
  t.equal(driver.request([lock('a')], 'try', { mode: 'try' }).status, 'blocked')
  t.equal(driver.request([lock('a')], 'second', keyed).status, 'queued')
  t.same([driver.waitersOf('lock/a'), driver.machine.views.list().length], [['second'], 1])
  const first = driver.request([barrier('b', 2)])
  t.equal(driver.request([barrier('b', 2)]).status, 'granted')
  t.ok(first.granted())
  driver.setQuota('lock/c', { maxWaiters: 0 })
  t.same(
    [1, 2].map(() => driver.request([lock('c')]).status),
    ['granted', 'failed'],
  )
})
