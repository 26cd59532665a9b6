// Two orders of a shop, during which a worker and the leader are killed. One is delivered, and one is cancelled.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child, eventually } from '#chaos/process/child.js'
import { onCluster, say } from '../stage.js'
import { startBackend } from './backend.js'

const ITEMS = ['kettle', 'lamp', 'rug', 'shelf', 'vase']
const here = (name) => join(import.meta.dirname, name)
const withShortTimes = (text) => text.replace('every: 1h', 'every: 200ms').replace('sleep: 30d', 'sleep: 1s')

await onCluster(async ({ cluster, newClient, later }) => {
  const backend = await startBackend()
  later(() => backend.close())
  const client = await newClient()
  for (const file of ['invoice.yaml', 'order.yaml'])
    await client.deployWorkflow(withShortTimes(await readFile(here(file), 'utf8')))

  function startWorker(...options) {
    const env = { ...process.env, PETREL_ENDPOINTS: cluster.endpoints.join() }
    const worker = new Child([process.execPath, here('worker.js'), backend.url, ...options], { env })
    later(() => worker.stop())
    return worker
  }

  const untilShipped = (run) => eventually(async () => (await run.describe()).tasks.ship.state === 'done')

  /** Prints and returns what the other systems have carried out for an order. */
  function effectsOf({ id }) {
    const effects = [...backend.effects.values()].filter(({ order }) => order === id)
    const names = effects.map(({ task, item }) => (item ? `${task} ${item}` : task))
    say(`  Carried out: ${names.join(', ')}.`)
    return names
  }

  say('\nOrder 1: the worker is killed just after it has sent a parcel.')
  const first = await client.startRun('order', { id: 'order-1', input: { customer: 'c-1', items: ITEMS } })
  await startWorker('rug').result()
  startWorker()
  await untilShipped(first)
  say("  Another worker has finished the shipping. The leader is killed, and then the carrier's webhook arrives twice.")
  const leader = await cluster.settled()
  await cluster.kill(leader)
  for (let delivery = 0; delivery < 2; delivery++)
    await client.signalRun(first.id, 'carrier', { parcels: ITEMS.length }, { id: 'webhook-1' })
  const delivered = await first.result()
  assert.deepEqual([delivered.status, delivered.output.bill], ['done', { send_invoice: { ok: true } }])
  const shipments = effectsOf(first).filter((name) => name.startsWith('ship'))
  assert.deepEqual(
    shipments.sort(),
    ITEMS.map((item) => `ship ${item}`),
  )
  const shipCalls = backend.calls.filter(({ task }) => task === 'ship').length
  say(`  The workers made ${shipCalls} calls to ship, and each of the ${ITEMS.length} items was shipped once.`)

  say('\nOrder 2: it is cancelled twice while it waits for the carrier, and the new leader is killed.')
  await cluster.serve(leader)
  const second = await client.startRun('order', { id: 'order-2', input: { customer: 'c-1', items: ['lamp'] } })
  await untilShipped(second)
  const newLeader = await cluster.settled()
  await second.cancel({ cause: 'the customer asked' })
  await cluster.kill(newLeader)
  await second.cancel({ cause: 'the customer asked again' })
  assert.equal((await second.result()).status, 'cancelled')
  assert.deepEqual(effectsOf(second), ['reserve', 'charge', 'ship lamp', 'refund', 'unreserve'])
  say('  The order was refunded once.')
})
