// The driver of the JavaScript library.
import { EventEmitter, on, once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect, NonRetryableError } from 'petrel'
import { errorWith, serve } from './serve.js'

function holdableOf(client, target) {
  const { all, lock, semaphore, rate, rwLock, barrier, election, session, action, ...figures } = target
  if (all) return client.all(all.map((one) => holdableOf(client, one)))
  if (semaphore) return client.semaphore(semaphore, figures)
  if (rate) return client.rate(rate, figures)
  if (rwLock) return client.rwLock(rwLock)[action]
  if (barrier) return client.barrier(barrier, figures)
  if (election) return client.election(election)
  return session ? client.action(session, action) : client.lock(lock)
}

const waitOptions = ({ timeoutMs, ...rest }) => ({ timeout: timeoutMs, ...rest })
const onError = (error) => console.error(`a handler has failed: ${error}`)
const untilAborted = async (signal) => signal.aborted || once(signal, 'abort')

/** Returns a handler whose calls are queued for `next`, and which runs until `return` or `throw` ends it. */
function remoteHandler(describe) {
  const emitter = new EventEmitter()
  const handler = (given) =>
    new Promise((resolve, reject) => {
      emitter.emit('call', { given, signal: given.signal, resolve, reject }, describe(given))
    })
  return { handler, calls: on(emitter, 'call') }
}

function describeDelivery({ message: { topic, body }, state, attempt, fence }) {
  const content = body instanceof Uint8Array ? { bytes: Buffer.from(body).toString('base64') } : { body }
  return { topic, ...content, state, attempt, fence }
}

function describeTask({ runId, task, input, output, key, attempt, fence, progress }) {
  return { run: runId, task, input, output, key, attempt, fence, progress }
}

function keepGrant(grant, keep) {
  keep(grant)
  return grant ? { fence: grant.fence } : null
}

serve({
  hello: () => ({ features: ['cancel', 'busy'] }),
  async connect(_, { endpoints, token, ca, name, ttlMs, retryForMs, discover }, keep) {
    keep(await connect({ endpoints, token, tls: ca && { ca }, name, ttl: ttlMs, retryFor: retryForMs, discover }))
  },
  close: (client) => client.close(),
  busy: (_, { ms }) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms),

  async acquire(client, { target, options }, keep) {
    const controller = new AbortController()
    keep(controller)
    const grant = await holdableOf(client, target).acquire({ ...waitOptions(options), signal: controller.signal })
    return keepGrant(grant, keep)
  },
  cancel: (controller) => controller.abort(errorWith('CANCELLED')),
  try: async (client, { target, options }, keep) =>
    keepGrant(await holdableOf(client, target).tryAcquire(options), keep),
  async fire(client, { target, options }) {
    const fired = await holdableOf(client, target)[target.barrier ? 'wait' : 'fire'](waitOptions(options))
    return { fence: fired?.fence }
  },
  hold: (client, { target, body }) =>
    holdableOf(client, target).run(async ({ fence, signal }) => {
      if (body === 'throw') throw errorWith('THROWN')
      if (body === 'awaitLoss') await untilAborted(signal)
      return { fence }
    }),
  release: (grant) => grant.release(),
  abort: (grant) => grant.abort(),
  charge: (grant, { rate, cost }) => grant.charge(rate, cost),
  async held({ signal }) {
    // If the system has kept this process waiting, Node reads the command before it runs the timers that are due.
    await sleep(0)
    return !signal.aborted
  },
  async lost({ signal }) {
    await untilAborted(signal)
    return signal.reason.code
  },
  async leader(client, { election }) {
    const leader = await client.election(election).leader()
    return leader && { value: leader.value, fence: leader.fence }
  },
  createSession: async (client, { session, protocol, params }) =>
    void (await client.createSession(session, protocol, { params })),

  createGroup: async (client, { definition }) => void (await client.createGroup(definition)),
  async publish(client, { topic, body, bytes, timeoutMs, optional }) {
    await client.publish(topic, bytes ? Buffer.from(bytes, 'base64') : body, { timeout: timeoutMs, optional })
  },
  async joinGroup(client, { group, initial }, keep) {
    const { handler, calls } = remoteHandler(describeDelivery)
    const instance = await client.joinGroup(group, { initial, handle: handler, onError })
    keep({ calls, stop: () => instance.leave() })
  },

  deployWorkflow: async (client, { definition }) => ({ version: (await client.deployWorkflow(definition)).version }),
  async startRun(client, { workflow, run: id, input }, keep) {
    const run = await client.startRun(workflow, { id, input })
    keep(run)
    return { run: run.id, created: run.created }
  },
  async result(run, { timeoutMs }) {
    const { status, output } = await run.result({ timeout: timeoutMs })
    return { status, output }
  },
  signalRun: (client, { run, signal, body, signalId }) => client.signalRun(run, signal, body, { id: signalId }),
  async work(client, { workflow, tasks, concurrency }, keep) {
    const { handler, calls } = remoteHandler(describeTask)
    const handlers = Object.fromEntries(tasks.map((task) => [task, handler]))
    const worker = await client.work(handlers, { workflow, concurrency, onError })
    keep({ calls, stop: () => worker.stop() })
  },

  async next({ calls }, _, keep) {
    const [invocation, description] = (await calls.next()).value
    keep(invocation)
    return description
  },
  stop: (consumer) => consumer.stop(),
  emit: ({ given }, { topic, body }) => given.emit(topic, body),
  saveProgress: ({ given }, { value }) => given.saveProgress(value),
  return: ({ resolve }, { value }) => resolve(value),
  throw: ({ reject }, { message, final }) => reject(final ? new NonRetryableError(message) : new Error(message)),
})
