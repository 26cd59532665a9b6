// Large crowds of waiters on a bare machine, for the tests and benchmarks of what one command and one entry cost.
import assert from 'node:assert/strict'
import { Prng } from '#chaos/random.js'
import { Machine } from '#src/machine/machine.js'
import { prepareDefinition } from '#src/spec/definition.js'

const DAY_MS = 86_400_000
const MAX_BATCH_SIZE = 500

/** Applies entries to a machine of the newest version. `around` wraps each entry, so that a caller can measure it. */
export class WaiterLoad {
  machine = Machine.forNewCluster()
  now = 0
  /** The grants that are held, as `{ client, request }`. */
  held = []
  /** Every event since a caller last emptied the list, if a caller has set it to a list. */
  events = undefined
  around = (apply) => apply()
  clients = new Map()

  constructor(seed = 1) {
    this.prng = new Prng(seed)
  }

  apply(...commands) {
    const events = this.around(() => this.machine.apply(this.now, commands), commands).map(({ event }) => event)
    for (const event of events) {
      this.events?.push(event)
      const client = this.clients.get(event.lease)
      if (event.type === 'granted' && !event.done) this.held.push({ client, request: event.request })
      if (event.type === 'recalled') client.recalled.push(event.recall.seq)
      if (event.type !== 'replies') continue
      client.ack = event.seq + event.replies.length
      event.replies.forEach((reply, at) => {
        client.lastReply = reply
        if (reply.status === 'granted' && !reply.done) this.held.push({ client, request: event.seq + at })
      })
    }
    return events
  }

  /** Applies empty entries until none has left work for the next, as the leader does. Returns how many that took. */
  drain() {
    let entries = 0
    for (; this.machine.nextDue <= this.now; entries++) this.apply()
    return entries
  }

  elapse(ms) {
    this.now += ms
    this.apply()
  }

  client(ttl = DAY_MS) {
    const { lease } = this.apply({ type: 'open', ttl, tag: 0, client: 'c' }).at(-1)
    const client = { lease, seq: 0, ack: 0, recalled: [], lastReply: undefined }
    this.clients.set(lease, client)
    return client
  }

  /** One entry with one batch. */
  send(client, operations) {
    const { lease, seq, ack } = client
    client.seq += operations.length
    return this.apply({ type: 'batch', client: 'c', lease, seq, ack, operations })
  }

  /** One operation, which must not fail. Returns its reply and its number. */
  do(operation, client = this.client()) {
    this.send(client, [operation])
    assert.notEqual(client.lastReply.status, 'failed', client.lastReply.error?.message)
    return { ...client.lastReply, client, request: client.seq - 1 }
  }

  /** Any number of operations by one client. */
  doAll(client, count, operationAt) {
    for (let from = 0; from < count; from += MAX_BATCH_SIZE) {
      const length = Math.min(MAX_BATCH_SIZE, count - from)
      this.send(client, Array.from({ length }, (_, at) => operationAt(from + at))) // prettier-ignore
      this.drain()
      assert.notEqual(client.lastReply.status, 'failed', client.lastReply.error?.message)
    }
  }

  create(session, protocol) {
    const definition = prepareDefinition({ text: JSON.stringify({ protocol: session, ...protocol }) })
    this.do({ type: 'create', session, definition })
  }

  ask(targets, client, options) {
    return this.do(request(targets, options), client)
  }

  end({ client, request }, as = 'finish') {
    return this.do({ type: 'end', request, as }, client)
  }

  close({ lease }) {
    return this.apply({ type: 'close', client: 'c', lease })
  }

  /** A whole number from 0 up to, but not including, the bound. */
  below(bound) {
    return Math.floor(this.prng.next() * bound)
  }
}

export const request = (targets, options) => ({ type: 'request', targets, mode: 'wait', ...options })

export function times(count, make) {
  return Array.from({ length: count }, (_, at) => make(at))
}
