import t from 'tap'
import { lock, MachineDriver } from '../support/machine-driver.js'

const POOL = `
protocol: p
places: { gpus: 4, disks: 1, done: 0 }
actions:
  batch: { hold: gpus }
  big: { hold: { gpus: 2 } }
  copy: { hold: disks }
  pinned: { hold: gpus }
  burn: { take: gpus, give: done }
  urgent: { hold: { gpus: 2 }, preempts: [batch, big, copy, burn] }
  brief: { hold: disks, maxHold: 1s }
  deploy: { take: disks, give: done, onAbort: park }
`
const revoked = ({ session }) => session.holders.filter((holder) => holder.revoked).map(({ label }) => label)
const askAll = (driver, requests) => Object.entries(requests).map(([label, action]) => driver.ask(action, label))

t.test('a waiter preempts the youngest grants that have its tokens, and starts when they confirm', async (t) => {
  const driver = new MachineDriver(POOL)
  const [, , c, d] = askAll(driver, { a: 'batch', b: 'batch', c: 'batch', d: 'batch', e: 'copy', urgent: 'urgent' })
  t.same(revoked(driver), ['c', 'd'])
  t.match(c.recalled(), {
    code: 'REVOKED',
    message: /"urgent" \(client "127.0.0.1", waiting since \S+\) preempted it for "urgent"/,
  })
  c.abort()
  t.same(revoked(driver), ['d'], 'those already revoked count')
  d.finish()
  t.same(driver.holders, ['a', 'b', 'e', 'urgent'])
})

t.test('a younger grant is spared where an older one that must go is enough', async (t) => {
  const driver = new MachineDriver(POOL)
  askAll(driver, { a: 'pinned', b: 'big', c: 'batch', urgent: 'urgent' })
  t.same(revoked(driver), ['b'])
})

t.test('nobody is preempted in vain: by a try, for too little, or for a waiter that is short elsewhere', async (t) => {
  const driver = new MachineDriver(POOL)
  const [pinned] = askAll(driver, { a: 'pinned', b: 'pinned', c: 'pinned', d: 'batch' })
  const hopeless = driver.ask('urgent')
  t.same(revoked(driver), [])
  hopeless.cancel()
  pinned.finish()
  t.equal(driver.client().ask('urgent', { mode: 'try' }).status, 'blocked')
  const other = driver.request([lock('l')])
  driver.request([{ session: 's', action: 'urgent' }, lock('l')])
  t.same(revoked(driver), [])
  other.finish()
  t.same(revoked(driver), ['d'])
})

for (const action of ['batch', 'burn']) {
  t.test(`a preempted ${action} that asks again waits behind the one that preempted it`, async (t) => {
    const driver = new MachineDriver(POOL)
    const [, , c, d] = askAll(driver, { a: action, b: action, c: action, d: action, urgent: 'urgent' })
    c.abort()
    t.equal(c.client.ask(action).status, 'queued')
    d.abort()
    t.same([driver.holders, revoked(driver)], [['a', 'b', 'urgent'], []])
  })
}

t.test('maxHold counts from the grant, and tells the holder before any token moves', async (t) => {
  const driver = new MachineDriver(POOL)
  const [first, brief] = askAll(driver, { first: 'copy', brief: 'brief', next: 'copy' })
  driver.elapse(5000)
  first.finish()
  driver.elapse(999)
  t.notOk(brief.recalled())
  driver.elapse(1)
  t.match([brief.recalled().message, driver.holders], [/maxHold/, ['brief']])
  brief.finish()
  t.same(driver.holders, ['next'])
})

t.test('a holder that never confirms loses the tokens at its deadline as of the revocation', async (t) => {
  const driver = new MachineDriver(POOL)
  const client = driver.client({ ttl: 1000 })
  const grant = client.ask('deploy', { label: 'deaf' })
  driver.resolve(grant, 'finish')
  driver.elapse(999)
  t.match(client.renew().recalls, [{ seq: 0, error: { code: 'REVOKED' } }])
  t.same(driver.holders, ['deaf'])
  driver.elapse(1)
  t.same([driver.holders, driver.session.marking.done, client.renew().recalls.length], [[], 1, 1])
  t.equal(grant.finish().error.code, 'REVOKED')
  t.equal(client.renew().recalls, undefined)
})

t.test("an abort confirms the operator's choice, and a finish has finished", async (t) => {
  for (const [as, end, done] of [
    ['finish', 'abort', 1],
    ['rollback', 'abort', 0],
    ['rollback', 'finish', 1],
  ]) {
    const driver = new MachineDriver(POOL)
    const grant = driver.ask('deploy')
    driver.resolve(grant, as)
    grant[end]()
    t.same([driver.holders, driver.session.marking.done], [[], done])
    t.equal(driver.resolve(grant, as).error.code, 'NOT_FOUND')
  }
})

t.test('only the parts that park stay, and adopting them gives a new fence', async (t) => {
  const driver = new MachineDriver(POOL)
  const { fence, client } = driver.request([{ session: 's', action: 'deploy' }, lock('l')], 'first')
  t.equal(driver.request([], 'early', { adopt: fence }).error.code, 'NOT_FOUND')
  client.close()
  t.match([driver.session.holders, driver.machine.views.list().length], [[{ parked: true, lease: null }], 1])
  t.match(driver.client().ask('copy', { adopt: fence }).error, { code: 'INVALID', message: /no parked "copy"/ })
  const unseen = driver.request([], 'unseen', { adopt: fence })
  t.ok(unseen.fence > fence)
  unseen.cancel()
  t.match(driver.session.holders, [{ parked: true }], 'a cancelled adoption parks it again')
  driver.client().ask('deploy', { adopt: unseen.fence }).finish()
  t.same([driver.holders, driver.session.marking.done], [[], 1])
})

t.test('an owned grant outlives its lease, and goes to its owner with the same fence', async (t) => {
  const driver = new MachineDriver()
  const own = (owner) => driver.request([lock('l')], owner, { owner })
  const first = own('node-1')
  const [displaced, other] = [own('node-2'), own('node-2')]
  t.equal(displaced.recalled().code, 'REVOKED')
  first.client.close()
  own('node-1').cancel()
  t.match(driver.machine.views.describe('lock/l').holders, [{ owner: 'node-1', lease: null }])
  const [second, third] = [own('node-1'), own('node-1')]
  t.same([second.fence, third.fence], [first.fence, first.fence])
  t.equal(second.finish().error.code, 'REVOKED')
  third.client.close()
  t.notOk(other.granted())
  driver.resolve(first, 'rollback', 'lock/l')
  t.ok(other.granted(), 'with nobody to tell, an operator frees it at once')
})
