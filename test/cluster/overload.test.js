import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { LIMITS } from '#src/api/limits.js'
import { AdmissionQueue } from '#src/replica/admission-queue.js'
import { connectToCounter, only, totalOn, watch } from '../support/sim.js'

const MEBIBYTE = 1024 * 1024
const UNCHECKED = { restores: 0, hashes: 0 }

/** An intake with room for one batch at a time. */
function narrowIntake() {
  const admitted = []
  let inHand = 1
  const admissionQueue = new AdmissionQueue(1, () => inHand)
  const offer = (source, bytes) => admissionQueue.offer(source, bytes, () => (inHand = admitted.push(source)))
  function drain() {
    for (inHand = 0; admissionQueue.canAdmit; inHand = 0) admissionQueue.admitSome()
    inHand = 1
    return admitted.splice(0).join('')
  }
  return { admissionQueue, offer, drain }
}

t.test('sources take turns, and one that has gone leaves nothing in line', async (t) => {
  const { admissionQueue, offer, drain } = narrowIntake()
  for (const source of 'aaaabbcd') offer(source, 1000)
  admissionQueue.forget('d')
  t.same(
    [...'abcd'].map((source) => admissionQueue.shouldSlow(source)),
    [true, true, false, false],
  )
  t.equal(drain(), 'abcabaa')
})

t.test('the line is bounded for each source and in all, and a small batch still gets in', async (t) => {
  const { offer, drain } = narrowIntake()
  for (let count = 0; count < 50; count++) offer('a', MEBIBYTE)
  t.equal(drain(), 'aa')
  for (const source of 'abcdefghijklmnopqrstuvwxyz') offer(source, MEBIBYTE)
  offer('!', 100)
  t.equal(drain(), 'abcdefghijklmnop!')
})

for (const through of ['leader', 'follower']) {
  t.test(`a flood through the ${through} is slowed down and served once, and a short lease lives on`, async (t) => {
    const cluster = new SimCluster({ admissionWindowBytes: 4096, ...UNCHECKED })
    const leader = await cluster.elected()
    const { term } = leader.replica.raft
    const node = through === 'leader' ? leader : cluster.followers[0]
    const bystander = await cluster.connect(only(node, { ttl: '1s' }))
    const grant = await cluster.await(bystander.lock('kept').acquire())
    const flooders = []
    let busy = 0
    for (let count = 0; count < 8; count++) {
      const host = cluster.newHost()
      host.drops = ({ text }) => void (text.includes('"busy"') && busy++)
      flooders.push(await connectToCounter(cluster, only(node), host))
    }
    cluster.diskLatencyMs = () => 30
    let mostBytes = 0
    cluster.on('committed', ({ data }) => (mostBytes = Math.max(mostBytes, data.length)))
    const began = cluster.now
    const calls = flooders.flatMap(({ add }) => Array.from({ length: 1000 }, () => add.fire()))
    await cluster.await(Promise.all(calls), 120_000)
    t.ok(cluster.now - began > 1000, 'it outlasted the TTL')
    t.ok(busy > 0)
    t.ok(mostBytes < 32 * 1024, 'no entry took more than a window and one batch')
    t.same([totalOn(leader), grant.signal.aborted, leader.replica.raft.term], [8000, false, term])
  })
}

t.test('however a batch is spelt it waits its turn, and a renewal passes it but a close does not', async (t) => {
  const cluster = new SimCluster({ size: 1, admissionWindowBytes: 1 })
  const leader = await cluster.elected()
  const handler = leader.run.gateway.accept({ address: '', send() {}, close() {} })
  const logged = []
  cluster.on('committed', ({ data }) => logged.push(...JSON.parse(data || '[]').map(({ type }) => type)))
  const send = (message, indent) => handler.frame(JSON.stringify([message], null, indent))
  send({ type: 'hello', version: 1, client: 'a-client-of-raw-frames' })
  send({ type: 'open', ttl: 1000, tag: 0 })
  send({ operations: [{ type: 'skip' }], lease: 1, seq: 0, ack: 0, type: 'batch' }, 2)
  send({ type: 'close', lease: 1 })
  send({ type: 'renew', lease: 1, tag: 0, ack: 0 })
  await cluster.run(100)
  t.same(logged, ['report-time', 'open', 'renew', 'batch', 'close'])
})

t.test('a read that finds the line full closes its connection, so that the client asks again', async (t) => {
  const cluster = new SimCluster({ size: 1, admissionWindowBytes: 1 })
  let closed = false
  const handler = (await cluster.elected()).run.gateway.accept({ address: '', send() {}, close: () => (closed = true) })
  handler.frame('[{"type":"hello","version":1,"client":"a-client-of-raw-frames"}]')
  const batch = '[{"type":"batch","lease":1,"seq":0,"ack":0,"operations":[{"type":"skip"}]}]'.padEnd(MEBIBYTE)
  for (let count = 0; count < 5; count++) handler.frame(batch)
  t.equal(closed, false)
  handler.frame('[{"type":"query","id":1,"query":{"type":"status"}}]')
  t.equal(closed, true)
})

t.test("a call that runs out of time in its client's own line is a timeout, and says where it was", async (t) => {
  const cluster = new SimCluster({ size: 1, ...UNCHECKED })
  const { add } = await connectToCounter(cluster)
  cluster.diskLatencyMs = () => 500
  const burst = Array.from({ length: 8000 }, () => add.fire())
  const late = add.fire({ timeout: 100 })
  await t.rejects(cluster.await(late), {
    code: 'TIMEOUT',
    message: /100 ms: it waited behind other calls of this client/,
  })
  await cluster.await(Promise.all(burst))
  t.equal(totalOn(cluster.leader), 8000)
})

t.test('a client with too many calls unanswered refuses more, and still gives back what it holds', async (t) => {
  const cluster = new SimCluster({ size: 1, ...UNCHECKED })
  const { client, add } = await connectToCounter(cluster)
  const grant = await cluster.await(client.lock('a').acquire())
  const calls = Array.from({ length: LIMITS.pendingCalls }, () => add.fire())
  const [refused, released] = [watch(add.fire()), watch(grant.release())]
  await cluster.await(Promise.all([...calls, released.settled]))
  t.match([refused.code, released.value, totalOn(cluster.leader)], ['LIMIT', true, LIMITS.pendingCalls])
})
