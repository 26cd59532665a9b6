import t from 'tap'
import { DEFAULT_LIMITS, LIMITS } from '#src/api/limits.js'
import { MachineDriver } from '../support/machine-driver.js'

const PROTOCOL = 'protocol: p\nplaces: { free: 1, total: 0 }\nactions: { use: { hold: free }, add: { give: total } }'
const ADD = { type: 'request', targets: [{ session: 's', action: 'add' }], mode: 'wait', fire: true }
const renewal = (ack = 0) => ({ type: 'renew', tag: 0, ack })

t.test('a repeated batch gets its first replies and has no second effect', async (t) => {
  const driver = new MachineDriver(PROTOCOL)
  const client = driver.client()
  const first = client.send({ type: 'batch', seq: 0, ack: 0, operations: [ADD, ADD] })
  const [overlapping] = client.send({ type: 'batch', seq: 0, ack: 0, operations: [ADD, ADD, ADD] })
  t.strictSame(overlapping.replies.slice(0, 2), first[0].replies)
  t.same(client.send({ type: 'batch', seq: 5, ack: 0, operations: [ADD] }), [], 'one that overtook a lost batch')
  t.equal(driver.session.marking.total, 3)
})

t.test('acknowledged replies are dropped, and a late repeat of their batch does nothing', async (t) => {
  const driver = new MachineDriver(PROTOCOL)
  const client = driver.client()
  const storedReplies = () =>
    JSON.parse(new Map(driver.machine.store.takeChanges().changes).get(`lease:${client.lease}`)).replies.length
  const batch = { type: 'batch', seq: 0, ack: 0, operations: Array(LIMITS.unansweredCommands).fill(ADD) }
  client.send(batch)
  client.send({ ...batch, seq: LIMITS.unansweredCommands })
  t.equal(storedReplies(), LIMITS.unansweredCommands, 'a client that never acknowledges is bounded')
  client.send(renewal(LIMITS.unansweredCommands))
  t.equal(storedReplies(), 0)
  t.same(client.send(batch), [])
  t.equal(driver.session.marking.total, LIMITS.unansweredCommands)
})

t.test('leases past the cap are refused, expire by the log alone, and leave nothing behind', async (t) => {
  const driver = new MachineDriver(PROTOCOL)
  const evicted = driver.client({ ttl: 1000 })
  evicted.do(ADD)
  const opens = Array(DEFAULT_LIMITS.leases - 1).fill({ type: 'open', ttl: 1000, tag: 0, client: 'churn' })
  t.same(driver.machine.apply(0, opens).at(-1).event, {
    type: 'not-opened',
    error: { code: 'LIMIT', message: 'the cluster has its 100000 leases in use' },
  })
  while (driver.machine.nextDue <= 1000) driver.machine.apply(1000, [])
  driver.now = 1000
  t.equal(driver.machine.store.takeChanges().changes.filter(([key]) => key.startsWith('lease:')).length, 1)

  const retry = evicted.send({ type: 'batch', seq: 0, ack: 0, operations: [ADD] })
  t.same(retry, [{ type: 'ended', lease: evicted.lease }])
  t.equal(driver.session.marking.total, 1)
  t.ok(driver.client().lease > DEFAULT_LIMITS.leases, 'no id is used again')
})

t.test('of a renewal and an expiry, one wins and the client hears which', async (t) => {
  const outcomeAt = (stamp) => {
    const driver = new MachineDriver(PROTOCOL)
    const { client } = driver.ask('use', 'holder', { ttl: 1000 })
    driver.now = stamp
    return [client.send(renewal()).at(-1).type, driver.holders]
  }
  t.same(outcomeAt(999), ['renewed', ['holder']])
  t.same(outcomeAt(1000), ['ended', []])
})

t.test('a holder and a waiter that expire together pass the tokens to neither', async (t) => {
  const driver = new MachineDriver(PROTOCOL)
  driver.ask('use', 'holder', { ttl: 5000 })
  driver.ask('use', 'doomed', { ttl: 5000 })
  const { client } = driver.ask('use', 'alive')
  t.same(driver.elapse(4999), [])
  t.match(driver.elapse(1), [{ type: 'ended' }, { type: 'ended' }, { type: 'granted', lease: client.lease, fence: 2 }])
  t.same(driver.holders, ['alive'])
})

t.test("one client cannot use another's lease", async (t) => {
  const driver = new MachineDriver(PROTOCOL)
  const { client } = driver.ask('use', 'holder')
  driver.apply({ type: 'close', lease: client.lease, client: 'someone else' })
  t.same(driver.holders, ['holder'])
})
