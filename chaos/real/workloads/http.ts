// These workloads use locks and counters through the HTTP API. They have their own keys, and share their models with
// the library's workloads.
import { setTimeout as sleep } from 'node:timers/promises'
import { PetrelError } from '../../../src/client/index.js'
import { type Fields, numberIn } from '../../history/operation.js'
import { TTL_MS } from '../client-plan.js'
import type { Answer } from '../http-client.js'
import { COUNTER_PROTOCOL, counterModel } from './counters.js'
import { tokenModel } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

const MAX_HOLD_MS = 40
const WAIT = { timeout: 1000, poll: '500ms' }

interface Lease {
  id: string
  /** The cluster must not end the lease before this time. */
  until: number
}

interface RequestStatus {
  id: string
  status: string
  fence: number
}

/** Opens a lease for `work`, and closes it afterwards. Resolves to false if no lease could be opened. */
async function withLease({ caller, http }: StepContext, key: string, work: (lease: Lease) => Promise<boolean>) {
  const lease: Lease = { id: '', until: 0 }
  const opened = await caller.call(key, 'open-lease', {}, async () => {
    const sentAt = caller.now()
    const answer = await http.call<{ id: string; validForMs: number }>('POST', '/v1/leases', { ttl: TTL_MS })
    Object.assign(lease, { id: answer.id, until: Math.floor(sentAt + answer.validForMs) })
    return { replayed: answer.replayed }
  })
  if (!opened) return false
  const succeeded = await work(lease)
  await caller.call(key, 'close-lease', {}, () =>
    http.call('DELETE', '/v1/leases/current', undefined, lease.id).then(() => ({})),
  )
  return succeeded
}

/** Requests a grant, and polls for as long as the request is waiting. */
async function request({ http }: StepContext, body: object): Promise<Answer<{ fence: number }>> {
  const first = await http.call<RequestStatus>('POST', '/v1/requests', body)
  let latest: RequestStatus = first
  while (latest.status === 'waiting') {
    latest = await http.call<RequestStatus>('GET', `/v1/requests/current?wait=${WAIT.poll}`, undefined, latest.id)
  }
  return { fence: latest.fence, replayed: first.replayed }
}

/** Tries for the lock or waits for it, holds it, and gives it back. Resolves to whether all of that succeeded. */
function holdLock(context: StepContext): Promise<boolean> {
  const { caller, http, random, epoch } = context
  const key = `http-lock-${epoch}`
  const tries = random() < 0.3
  const holdMs = random() * MAX_HOLD_MS
  const how = random() < 0.2 ? 'abort' : 'finish'
  return withLease(context, key, async ({ id: lease, until }) => {
    const input: Fields = tries ? { try: true } : { timeout: WAIT.timeout }
    const grant = await caller.call(key, tries ? 'try' : 'acquire', input, async (): Promise<Fields> => {
      try {
        return { ...(await request(context, { lease, lock: key, ...input })), until }
      } catch (error) {
        if (tries && error instanceof PetrelError && error.code === 'TIMEOUT') return { refused: true }
        throw error
      }
    })
    if (!grant || grant.refused) return false
    const fence = numberIn(grant, 'fence')
    await sleep(holdMs)
    const released = await caller.call(key, 'release', { fence, how }, async () => {
      const { replayed } = await http.call('POST', `/v1/grants/${fence}/${how}`, { lease })
      return { released: true, replayed }
    })
    return released !== undefined
  })
}

/** Resolves to the key of the current counter, or to undefined if its session is not yet known to exist. */
async function counterOf({ caller, http, epoch }: StepContext): Promise<string | undefined> {
  const name = `http-counter-${epoch}`
  const create = () => http.call('POST', '/v1/sessions', { name, protocol: COUNTER_PROTOCOL, force: true })
  return (await caller.ensure(name, create)) ? name : undefined
}

/** Adds one to the counter. If a retried call took effect more than once, the next read would show it. */
async function add(context: StepContext): Promise<void> {
  const key = await counterOf(context)
  if (key === undefined) return
  await withLease(context, key, async ({ id: lease }) => {
    const fire = () => request(context, { lease, session: key, action: 'add', fire: true })
    return (await context.caller.call(key, 'add', {}, fire)) !== undefined
  })
}

async function read(context: StepContext): Promise<boolean> {
  const key = await counterOf(context)
  if (key === undefined) return false
  const look = async (): Promise<Fields> => {
    const { marking } = await context.http.call<{ marking: Fields }>('GET', `/v1/sessions/${key}`)
    return { value: numberIn(marking, 'count') }
  }
  return (await context.caller.call(key, 'read', {}, look)) !== undefined
}

export const httpLocks: Workload = { model: tokenModel(1), tasks: [holdLock], verify: holdLock }
export const httpCounters: Workload = { model: counterModel, tasks: [add, read], verify: read }
