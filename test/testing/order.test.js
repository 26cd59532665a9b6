// The shop's order workflow, with the durations that its file gives.
import { readFileSync } from 'node:fs'
import t from 'tap'
import { startKit } from '../support/test-kit.js'

const HOUR = 3_600_000

/** Starts an order. `calls` lists each task that the worker has run, with the hour at which it ran. */
async function startOrder(t, { deliveredAtPoll = 1 } = {}) {
  const { cluster, client } = await startKit(t)
  for (const name of ['invoice', 'order'])
    await client.deployWorkflow(readFileSync(`examples/shop/${name}.yaml`, 'utf8'))
  const began = cluster.now()
  const calls = []
  const handler = ({ task, iteration }) => {
    calls.push(`${task} ${(cluster.now() - began) / HOUR}`)
    return { delivered: iteration === deliveredAtPoll }
  }
  const tasks = ['reserve', 'unreserve', 'charge', 'refund', 'ship', 'track', 'send_invoice']
  await client.work(Object.fromEntries(tasks.map((task) => [task, handler])))
  const run = await client.startRun('order', { input: { customer: 'c-1', items: ['lamp', 'rug'] } })
  await cluster.advance(0)
  t.same(calls.splice(0), ['reserve 0', 'charge 0', 'ship 0', 'ship 0'])
  return { cluster, client, run, calls }
}

t.test('an order is tracked every hour, and billed 30 days after its delivery', async (t) => {
  const { cluster, client, run, calls } = await startOrder(t, { deliveredAtPoll: 73 })
  await cluster.advance('2d')
  await client.signalRun(run.id, 'carrier', {})
  await cluster.advance('3d')
  t.same(
    calls.splice(0),
    Array.from({ length: 73 }, (_, poll) => `track ${48 + poll}`),
  )
  await cluster.advance(30 * 24 * HOUR - 1)
  t.same(calls, [])
  t.equal((await run.describe()).tasks.rest.wakesAt, cluster.now() + 1)
  await cluster.advance(1)
  t.same(calls, [`send_invoice ${35 * 24}`])
  t.equal((await run.result()).status, 'done')
})

t.test('support is asked when the carrier has been silent for three days', async (t) => {
  const { cluster, client, run, calls } = await startOrder(t)
  await cluster.advance(72 * HOUR - 1)
  t.same(await client.worklist('support'), [])
  await cluster.advance(1)
  const [item] = await client.worklist('support')
  t.equal(item.task, 'ask_support')
  await item.claim('agent')
  await item.complete({})
  await cluster.advance('30d')
  t.same(calls, ['track 72', `send_invoice ${33 * 24}`])
  t.equal((await run.result()).status, 'done')
})

t.test('an order that is cancelled is refunded once, and never billed', async (t) => {
  const { cluster, client, run, calls } = await startOrder(t)
  await client.signalRun(run.id, 'carrier', {})
  await cluster.advance('10d')
  await run.cancel({ cause: 'the parcel came back' })
  t.equal((await run.result()).status, 'cancelled')
  await cluster.advance('90d')
  t.same(calls, ['track 0', 'refund 240', 'unreserve 240'])
})
