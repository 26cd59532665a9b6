// The bound on what a node holds for its clients. test/drills/client-memory.test.js has the part that needs sockets.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { ClientMemory } from '#src/service/client-memory.js'
import { setUpChannel, collect, upTo } from '../support/messaging.js'
import { helloOf } from '../support/raw-client.js'

const KIB = 1024

function ledger(budget) {
  const clock = { at: 0, now: () => clock.at }
  const memory = new ClientMemory(budget, clock, { warn() {} })
  const evicted = []
  function open(name, bytes, kind = 'buffer') {
    const account = memory.open(kind, () => {
      evicted.push(name)
      account.close()
    })
    account.add(bytes)
    return account
  }
  return { clock, memory, evicted, open }
}

t.test('stalled buffers go first, the largest of them first, however much a reader holds', async (t) => {
  const { clock, memory, evicted, open } = ledger(1000)
  for (const bytes of [100, 300, 200]) open(`stalled ${bytes}`, bytes)
  const slow = open('slow reader', 150)
  clock.at = 1000
  slow.progress()
  open('reader', 600)
  t.same([evicted, memory.bytes], [['stalled 300', 'stalled 200'], 850])
})

t.test('tables and buffers are each sure of their half', async (t) => {
  const { clock, evicted, open } = ledger(1000)
  open('modest table', 400, 'table')
  open('older buffer', 300)
  clock.at = 100
  open('newer buffer', 350)
  t.same(evicted.splice(0), ['older buffer'])
  open('greedy table', 500, 'table')
  t.same(evicted, ['greedy table'])
})

t.test('what several accounts share is counted once, until the last lets go', async (t) => {
  const { memory, evicted, open } = ledger(1000)
  const accounts = upTo(5).map((at) => open(at, 0))
  for (const account of accounts) account.add(600, 7)
  for (const account of accounts.slice(1)) account.remove(600, 7)
  t.same([memory.bytes, evicted], [600, []])
  accounts[0].remove(600, 7)
  t.equal(memory.bytes, 0)
})

/** A connection whose socket takes nothing while `unsent` is raised. */
function rawConnection({ run }, name) {
  const raw = { heard: [], unsent: 0, closed: false }
  const handler = run.gateway.accept({
    address: '',
    send: (frame) => raw.heard.push(...JSON.parse(frame)),
    unsentBytes: () => raw.unsent,
    close: () => (raw.closed = true),
  })
  handler.frame(JSON.stringify([helloOf(name)]))
  return Object.assign(raw, { handler, send: (messages) => handler.frame(JSON.stringify(messages)) })
}

for (const [table, subscribe] of Object.entries({
  watches: (at) => ({ type: 'watch', session: `lock/${at}`, since: 0 }),
  'watches of entries to come': (at) => ({ type: 'watch', session: `lock/${at}`, since: 1e9 }),
  inboxes: (at) => ({ type: 'fetch', lease: 1, inbox: { seq: at }, after: 0 }),
  worklists: (at) => ({ type: 'follow', subject: `role-${at}` }),
})) {
  t.test(`the connections with the most ${table} are dropped, and all memory comes back`, async (t) => {
    const cluster = new SimCluster({ size: 1 })
    const node = await cluster.elected()
    const { memory } = node.run.service
    memory.budget = 256 * KIB
    const all = [10, 300, 300, 300, 300, 10].map((count, at) => {
      const raw = rawConnection(node, `client-${at}`)
      raw.send(upTo(count).map(subscribe))
      t.ok(memory.bytes <= memory.budget)
      return raw
    })
    await cluster.run(10)
    const dropped = all.filter(({ closed }) => closed)
    t.ok(dropped.length > 0 && !all[0].closed && !all[5].closed)
    t.match(dropped[0].heard.at(-1), { type: 'error', error: { code: 'LIMIT', message: /memory for clients/ } })
    for (const { handler } of all) handler.closed()
    t.equal(memory.bytes, 0)
    t.notOk(upTo(300).some((at) => node.run.service.subscriptions.sessions.watches(`lock/${at}`)))
  })
}

t.test('no answer is computed for a client that is not reading, and it gets them all when it reads', async (t) => {
  const cluster = new SimCluster({ size: 1 })
  const raw = rawConnection(await cluster.elected(), 'reader')
  const answered = () => raw.heard.filter(({ type }) => type === 'answer').map(({ id }) => id)
  raw.unsent = 1024 * KIB
  raw.send(upTo(100).map((id) => ({ type: 'query', id, query: { type: 'limits' } })))
  await cluster.run(100)
  t.same(answered(), [])
  raw.unsent = 0
  raw.handler.sent()
  await cluster.run(0)
  t.same([answered(), cluster.leader.run.service.memory.bytes], [upTo(100), 0])
})

t.test('a receiver that has stopped loses its best-effort messages, and one that reads loses none', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ reliable: false, window: 1000 })
  const { memory } = cluster.leader.run.service
  memory.budget = 1024 * KIB
  const [speaker, reader, stopped] = [await enrol('speaker'), await enrol('reader'), await enrol('stopped')]
  const [read, late] = [collect(reader, 'c'), collect(stopped, 'c')]
  await cluster.run(100)
  stopped.host.clock.pause()
  for (const at of upTo(100)) {
    await call(speaker.send('c', `${at}`.padEnd(50 * KIB)))
    t.ok(memory.bytes <= memory.budget)
  }
  stopped.host.clock.resume()
  await cluster.run(100)
  t.same(
    read.messages.map(({ body }) => Number(body)),
    upTo(100),
  )
  t.ok(late.messages.length < 25)
})

t.test('a long stored body arrives whole although the node has no memory in which to keep its parts', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({})
  const { memory } = cluster.leader.run.service
  memory.budget = 256 * KIB
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  const { messages } = collect(reader, 'c')
  const bodies = [upTo(200_000).join(), 'short']
  for (const body of bodies) await call(sender.send('c', body))
  await cluster.until(() => messages.length === 2)
  t.ok(messages.every(({ body }, at) => body === bodies[at]))
  t.ok(memory.evictions > 0)
  t.notOk(cluster.leader.log.includes('refused a frame'), 'and nobody was disconnected')
})
