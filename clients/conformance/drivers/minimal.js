// A small client of the HTTP API that can only hold things. It passes the scenarios that flaws.js names, and its argument
// switches on one of those flaws, to show that the suite catches it. It is no library: it has no TLS and checks no input.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { FLAWS } from './flaws.js'
import { errorWith, serve } from './serve.js'

const ATTEMPT_MS = 1000
const PAUSE_MS = 50
const GRACE_MS = 2000
const LATE_SHARE = 0.05

const flaw = process.argv[2]
if (flaw && !(flaw in FLAWS)) throw new Error(`the flaws are ${Object.keys(FLAWS).join(', ')}`)
const now = () => performance.now()

class MinimalClient {
  #at = 0
  #lease

  constructor(options) {
    this.options = options
  }

  /** Repeats a call on one node after another until it is answered. The answer gains `sentAt`. */
  async call(route, body, { secret = '', waitMs = 0 } = {}) {
    const { endpoints, token } = this.options
    const [method, path] = route.split(' ')
    const key = randomUUID()
    for (; ; await sleep(PAUSE_MS)) {
      const [at, sentAt] = [this.#at, now()]
      const headers = {
        authorization: `Bearer ${token}`,
        'petrel-secret': secret,
        'idempotency-key': flaw === 'new-key-for-each-attempt' ? randomUUID() : key,
      }
      const signal = flaw === 'no-time-limit' ? undefined : AbortSignal.timeout(ATTEMPT_MS + waitMs)
      const sending = request(`http://${endpoints[at]}${path}`, { method, headers, signal, agent: false })
      sending.on('error', () => undefined).end(JSON.stringify(body))
      const answer = await once(sending, 'response')
        .then(([response]) => (response.statusCode === 503 ? undefined : json(response)))
        .catch(() => undefined)
      if (answer?.error) throw errorWith(answer.error.code, answer.error.message)
      if (answer) return { ...answer, sentAt }
      if (flaw !== 'one-node') this.#at = (at + 1) % endpoints.length
    }
  }

  async lease() {
    if (this.#lease && (now() < this.#lease.deadline || flaw === 'one-lease')) return this.#lease
    const { id, sentAt, validForMs } = await this.call('POST /v1/leases', { ttl: this.options.ttlMs })
    this.#lease = { id, deadline: sentAt + validForMs, recalled: new Set() }
    if (flaw !== 'no-renewal') this.#renew(this.#lease).catch(() => undefined)
    return this.#lease
  }

  async #renew(lease) {
    for (let sentAt = now(); now() < lease.deadline;) {
      await sleep(Math.max(0, sentAt + this.options.ttlMs / 4 - now()))
      // A client that counts from the answer must also wait for a late answer, or its flaw would not show.
      const waitMs = flaw === 'deadline-from-answer' ? ATTEMPT_MS : 0
      const answer = await this.call('POST /v1/leases/current/renew', {}, { secret: lease.id, waitMs })
      for (const { fence } of answer.recalls) if (flaw !== 'no-recalls') lease.recalled.add(fence)
      if (now() >= lease.deadline) return
      sentAt = answer.sentAt
      lease.deadline = (flaw === 'deadline-from-answer' ? now() : sentAt) + answer.validForMs
    }
  }

  async ask(target, { timeoutMs, fire }) {
    const lease = await this.lease()
    const asking = this.#follow(lease, { lease: lease.id, ...target, timeout: timeoutMs, fire })
    const overdue = timeoutMs === undefined ? [] : [sleep(timeoutMs + GRACE_MS, 'OUTCOME_UNKNOWN')]
    const outcome = await Promise.race([asking, untilLost({ lease }), ...overdue])
    if (typeof outcome !== 'string') {
      const missesRecall = flaw === 'no-early-recalls' && lease.recalled.has(outcome.fence)
      return { client: this, lease, fence: outcome.fence, missesRecall }
    }
    const withdraw = ({ id }) => this.call('DELETE /v1/requests/current', undefined, { secret: id })
    if (flaw !== 'no-withdrawal') asking.then(withdraw).catch(() => undefined)
    throw errorWith(outcome)
  }

  async #follow(lease, body) {
    let askedAt = now()
    let answer = await this.call('POST /v1/requests', body)
    for (const secret = answer.id; ;) {
      while (answer.status === 'waiting') {
        answer = await this.call('GET /v1/requests/current?wait=10s', undefined, { secret, waitMs: 10_000 })
      }
      const isLate = answer.late || now() - askedAt - answer.waitedMs > LATE_SHARE * body.per
      if (!body.rate || !isLate || flaw === 'no-late-check') return answer
      askedAt = now()
      answer = await this.call('POST /v1/requests/current/refresh', { fence: answer.fence }, { secret })
    }
  }
}

function lossOf({ lease, fence, missesRecall }) {
  if (lease.recalled.has(fence) && !missesRecall) return 'REVOKED'
  return now() >= lease.deadline && flaw !== 'no-deadline' ? 'LEASE_LOST' : undefined
}

async function untilLost(grant) {
  while (!lossOf(grant)) await sleep(PAUSE_MS)
  return lossOf(grant)
}

serve({
  hello: () => ({ features: [] }),
  connect: (_, options, keep) => keep(new MinimalClient(options)),
  async acquire(client, { target, options }, keep) {
    const grant = await client.ask(target, options)
    keep(grant)
    return { fence: grant.fence }
  },
  fire: async (client, { target }) => ({ fence: (await client.ask(target, { fire: true })).fence }),
  held: (grant) => !lossOf(grant),
  lost: untilLost,
  async release(grant) {
    const loss = lossOf(grant)
    if (loss === 'LEASE_LOST') return false
    await grant.client.call(`POST /v1/grants/${grant.fence}/${loss ? 'abort' : 'finish'}`, { lease: grant.lease.id })
    return !loss
  },
})
