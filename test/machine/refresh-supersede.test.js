import t from 'tap'
import { lock, MachineDriver, rate } from '../support/machine-driver.js'

const TARGETS = [lock('l'), rate('r', 100, 1000, 1)]
const ask = (client, supersede = 'k') => client.request(TARGETS, { supersede })
const refresh = (client) => client.do({ type: 'refresh', request: 0, mode: 'wait' })

for (const hasWaited of [false, true]) {
  t.test(`a refreshed request is superseded (first granted ${hasWaited ? 'after a wait' : 'at once'})`, async (t) => {
    const driver = new MachineDriver()
    const pause = () => driver.do({ type: 'pause-rate', name: 'r', ms: 500 })
    const client = driver.client()
    if (hasWaited) pause()
    const stale = ask(client)
    t.equal(stale.status, hasWaited ? 'queued' : 'granted')
    driver.elapse(600)
    pause()
    t.equal(refresh(client).status, 'queued')
    const fresh = ask(driver.client())
    driver.elapse(600)
    t.match(JSON.stringify(stale.recalled()), 'SUPERSEDED')
    t.ok(fresh.granted())
  })
}

t.test('a refresh fails if a request with the same supersede key is already waiting', async (t) => {
  const driver = new MachineDriver()
  const client = driver.client()
  ask(client)
  const fresh = ask(driver.client())
  t.equal(fresh.status, 'queued')
  t.match(refresh(client), { status: 'failed', error: { code: 'SUPERSEDED' } })
  t.ok(fresh.granted())
})

t.test('a waiter with another supersede key does not fail a refresh', async (t) => {
  const driver = new MachineDriver()
  const client = driver.client()
  ask(client)
  const other = ask(driver.client(), 'other')
  t.equal(refresh(client).status, 'granted')
  t.notOk(other.granted())
})
