// A worker process for the shop's tasks. Each task is one call to another system, under the task's idempotency key.
import { connect } from 'petrel'

const [backendUrl, crashAfterItem] = process.argv.slice(2)

async function callBackend({ runId, task, key, item }) {
  const response = await fetch(backendUrl, { method: 'POST', body: JSON.stringify({ order: runId, task, key, item }) })
  if (!response.ok) throw new Error(`the backend answered ${task} with status ${response.status}`)
  return response.json()
}

async function ship(context) {
  const shipment = await callBackend(context)
  // This is the worst moment for a crash: the parcel has been sent, and the cluster does not know it yet.
  if (context.item === crashAfterItem) process.kill(process.pid, 'SIGKILL')
  return shipment
}

const client = await connect({ ttl: '3s' })
await client.work({
  reserve: callBackend,
  unreserve: callBackend,
  charge: callBackend,
  refund: callBackend,
  ship,
  track: callBackend,
  send_invoice: callBackend,
})
