import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { createGroup, deploy } from '../support/fillers.js'
import { definitionOf, MachineDriver } from '../support/machine-driver.js'

const recordsOf = ({ machine }) => machine.store.takeChanges().changes.filter(([, value]) => value !== null)

/** Whether the state hash changes when this text, which must occur in the table, is replaced there. */
function isHashed(records, table, text) {
  const changed = records.map(([key, value]) => [key, key.startsWith(`${table}:`) ? value.replace(text, '$&0') : value])
  if (JSON.stringify(changed) === JSON.stringify(records)) throw new Error(`no row of ${table} has ${text}`)
  const hashOf = (rows) => {
    const { store } = new Machine()
    store.load(rows)
    return store.hash()
  }
  return hashOf(changed) !== hashOf(records)
}

const WORDY = `{ protocol: p, params: { message: a, reason: b, cause: c }, places: { free: 1 }, actions: { use: { hold: free } } }`
const PARAMS = { message: 'first', reason: 'second', cause: 'third' }

t.test("a session's params are hashed whatever their names", async (t) => {
  const driver = new MachineDriver(WORDY)
  t.match(driver.set(PARAMS), { status: 'ok' })
  const records = recordsOf(driver)
  for (const value of Object.values(PARAMS)) t.ok(isHashed(records, 'session', value), value)
})

t.test('the cause that a caller gave for cancelling a run is hashed', async (t) => {
  const driver = new MachineDriver()
  driver.do(deploy('w', { a: {} }))
  driver.do({ type: 'start-run', workflow: 'w', id: 'r', input: 'null' })
  driver.do({ type: 'cancel-run', id: 'r', cause: 'out of stock' })
  t.ok(isHashed(recordsOf(driver), 'run', 'out of stock'))
})

t.test("the cause that a handler gave for a parked message is hashed, and Petrel's own is not", async (t) => {
  const recordsAfter = (end) => {
    const driver = new MachineDriver()
    driver.do(createGroup('g', { attempts: 1, timeout: '1s' }))
    const instance = driver.client()
    instance.do({ type: 'join', group: 'g', name: 'i', site: 'main' })
    instance.do({ type: 'ack', inbox: { seq: 0 }, through: driver.machine.counts.lastFence })
    driver.do({ type: 'publish', topic: 'g', body: { text: '1' } })
    end(driver, instance)
    return recordsOf(driver)
  }
  const failed = recordsAfter((driver, instance) =>
    instance.do({ type: 'fail', join: 0, fence: driver.machine.counts.lastFence, cause: 'no such account' }),
  )
  t.ok(isHashed(failed, 'item', 'no such account'))
  const timedOut = recordsAfter((driver) => driver.elapse(2000))
  t.notOk(isHashed(timedOut, 'item', 'did not answer'))
})

t.test("an error's code is hashed, and its text is not", async (t) => {
  const driver = new MachineDriver(WORDY)
  driver.resolve(driver.ask('use', 'holder'), 'rollback')
  driver.client().ask('missing')
  const records = recordsOf(driver)
  t.ok(isHashed(records, 'recall', 'REVOKED'))
  t.notOk(isHashed(records, 'recall', 'was revoked'))
  t.notOk(isHashed(records, 'lease', 'missing'))
})

t.test('the hash follows the cluster version, and an upgrade gives the hash of a restored state', async (t) => {
  const driver = Object.assign(new MachineDriver(), { machine: new Machine() })
  driver.do({ type: 'create', session: 's', definition: definitionOf(WORDY) })
  driver.set(PARAMS)
  const records = new Map(recordsOf(driver))
  t.notOk(isHashed([...records], 'session', 'first'), 'version 1 must agree with nodes of the first release')
  driver.do({ type: 'upgrade', version: 2 })
  for (const [key, value] of recordsOf(driver)) records.set(key, value)
  t.ok(isHashed([...records], 'session', 'first'))
  t.equal(driver.machine.store.hash(), new Machine([...records]).store.hash())
})
