import { randomUUID } from 'node:crypto'
import { FlowProducer, Queue, QueueEvents, Worker } from 'bullmq'
import { HOST } from '../support/servers.js'

/** A finished job is removed, as Petrel removes a handled message and a finished run. */
const JOB = { removeOnComplete: true }

const optionsFor = ({ port }) => ({ connection: { host: HOST, port } })

export async function openQueue(node, name) {
  const queue = new Queue(name, optionsFor(node))
  let worker
  return {
    publish: (bodies) => queue.addBulk(bodies.map((data) => ({ name, data, opts: JOB }))),
    async consume(onBody) {
      worker = new Worker(name, async ({ data }) => onBody(data), { ...optionsFor(node), concurrency: 1 })
    },
    committed: () => new Promise((resolve) => worker.once('completed', resolve)),
    async close() {
      await worker.close()
      await queue.obliterate()
      await queue.close()
    },
  }
}

/** A run is a flow in which each task is the only child of the next, so its last task is the flow's root. */
export async function openChain({ nodes: [node] }, { tasks, concurrency, onTask }) {
  const queueName = `chain-${randomUUID()}`
  const producer = new FlowProducer(optionsFor(node))
  const worker = new Worker(queueName, async () => onTask(), { ...optionsFor(node), concurrency })
  // The queue is new, and reading its events from the start misses none that come before the first read.
  const events = new QueueEvents(queueName, { ...optionsFor(node), lastEventId: '0' })
  const parts = [producer, worker, events]
  await Promise.all(parts.map((part) => part.waitUntilReady()))
  const awaited = new Map()
  events.on('completed', ({ jobId }) => awaited.get(jobId)?.())
  const flow = tasks.reduce((child, name) => ({ name, queueName, opts: JOB, children: child && [child] }), undefined)
  return {
    async run() {
      const jobId = randomUUID()
      const finished = new Promise((resolve) => awaited.set(jobId, resolve))
      await Promise.all([producer.add({ ...flow, opts: { ...JOB, jobId } }), finished])
      awaited.delete(jobId)
    },
    close: () => Promise.all(parts.map((part) => part.close())),
  }
}
