import t from 'tap'
import { allOf } from '#src/machine/core/listing.js'
import { Machine } from '#src/machine/machine.js'
import { listingOf } from '#src/service/reading/listings.js'
import { definitionOf, lock, MachineDriver } from '../support/machine-driver.js'

const PROD = `
protocol: prod
places: { schema: 1, migrated: 0 }
actions:
  migrate: { take: schema, give: migrated, onAbort: park }
  rehearse: { take: schema, give: migrated }
  force: { take: schema, give: migrated, onAbort: finish }
  deploy: { need: migrated }
`
const UNTOUCHED = { schema: 1, migrated: 0 }
const HALFWAY = { schema: 0, migrated: 0 }
const MIGRATED = { schema: 0, migrated: 1 }
const withBackupLock = (action) => [lock('backup'), { session: 's', action }]

const ENDINGS = {
  'confirms the revocation': (grant) => grant.abort(),
  'closes its client': (grant) => grant.client.close(),
  'renews and never confirms': (grant, driver) => {
    driver.elapse(900)
    grant.client.renew()
    driver.elapse(200)
  },
}

for (const [holder, end] of Object.entries(ENDINGS)) {
  t.test(`a choice in one session leaves the others to their onAbort, when the holder ${holder}`, async (t) => {
    for (const [action, marking] of Object.entries({ migrate: HALFWAY, rehearse: UNTOUCHED, force: MIGRATED })) {
      for (const as of ['finish', 'rollback']) {
        const driver = new MachineDriver(PROD)
        const grant = driver.client({ ttl: 1000 }).request(withBackupLock(action))
        const [next, deploy] = [driver.request([lock('backup')]), driver.ask('deploy')]
        driver.resolve(grant, as, 'lock/backup')
        t.notOk(next.granted())
        end(grant, driver)
        t.ok(next.granted())
        t.same(driver.session.marking, marking, `${action}, released as ${as}`)
        t.equal(deploy.granted() !== undefined, action === 'force')
      }
    }
  })
}

t.test('the part that was parked is settled later, in its own session', async (t) => {
  const driver = new MachineDriver(PROD)
  const grant = driver.request(withBackupLock('migrate'))
  driver.resolve(grant, 'finish', 'lock/backup')
  grant.abort()
  t.match(driver.session.holders, [{ action: 'migrate', fence: grant.fence, parked: true }])
  driver.resolve(grant, 'finish')
  t.same([driver.session.marking, driver.holders], [MIGRATED, []])
})

t.test('each session keeps the last choice that named it', async (t) => {
  const driver = new MachineDriver(PROD)
  const grant = driver.request(withBackupLock('migrate'))
  driver.resolve(grant, 'finish')
  driver.resolve(grant, 'rollback')
  driver.resolve(grant, 'finish', 'lock/backup')
  grant.abort()
  t.same([driver.session.marking, driver.holders], [UNTOUCHED, []])
})

t.test('an owned grant that has outlived its lease ends at once, by the same rule', async (t) => {
  const driver = new MachineDriver(PROD)
  const grant = driver.request(withBackupLock('migrate'), 'job', { owner: 'job' })
  grant.client.close()
  driver.resolve(grant, 'finish', 'lock/backup')
  t.match(driver.session, { marking: HALFWAY, holders: [{ parked: true }] })
  t.equal(driver.request([lock('backup')]).status, 'granted')
})

t.test(
  'a holder that finished before it heard has finished, even while an earlier owner has yet to hear',
  async (t) => {
    const driver = new MachineDriver(PROD)
    const [earlier, later] = [1, 2].map(() => driver.request(withBackupLock('migrate'), 'job', { owner: 'job' }))
    driver.resolve(later, 'rollback')
    later.finish()
    t.same(driver.session.marking, HALFWAY)
    earlier.abort()
    t.same(driver.session.marking, MIGRATED)
  },
)

t.test('settling a grant that is parked in two sessions leaves it parked in the other', async (t) => {
  const driver = new MachineDriver(PROD)
  driver.do({ type: 'create', session: 'other', definition: definitionOf(PROD) })
  const grant = driver.request(['other', 's'].map((session) => ({ session, action: 'migrate' })))
  grant.abort()
  driver.resolve(grant, 'finish', 'other')
  t.match(driver.session, { marking: HALFWAY, holders: [{ parked: true }] })
})

t.test('cluster version 1 applies the choice to the whole grant, as its release does', async (t) => {
  const driver = Object.assign(new MachineDriver(), { machine: new Machine() })
  driver.do({ type: 'create', session: 's', definition: definitionOf(PROD) })
  const grant = driver.request(withBackupLock('migrate'))
  driver.resolve(grant, 'finish', 'lock/backup')
  grant.abort()
  t.same(driver.session.marking, MIGRATED)
})

t.test('a holder lists what it holds in the other sessions that the reader may see', async (t) => {
  const driver = new MachineDriver(PROD)
  driver.request([...withBackupLock('migrate'), lock('other')])
  const alsoHolds = (scope) =>
    allOf(listingOf(driver.machine, scope, { of: { type: 'session', name: 'lock/backup' }, section: 'holders' }))[0]
      .value.alsoHolds
  const otherLock = { session: 'lock/other', action: 'lock', onAbort: 'rollback' }
  t.strictSame(alsoHolds({ kind: 'admin' }), [{ session: 's', action: 'migrate', onAbort: 'park' }, otherLock])
  t.strictSame(alsoHolds({ kind: 'read', prefixes: ['lock/'] }), [otherLock])
})

t.test('only the first entry of a grant lists what the grant holds in other sessions', async (t) => {
  const driver = new MachineDriver({ protocol: 'p', actions: { a: {}, b: {}, c: {} } })
  driver.request([...['a', 'b', 'c'].map((action) => ({ session: 's', action })), lock('x'), lock('y')])
  t.same(
    driver.session.holders.map(({ alsoHolds }) => alsoHolds.length),
    [2, 0, 0],
  )
})
