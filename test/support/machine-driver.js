import assert from 'node:assert/strict'
import { Machine } from '#src/machine/machine.js'
import { prepareDefinition } from '#src/spec/definition.js'

export const definitionOf = (protocol) =>
  prepareDefinition({ text: typeof protocol === 'string' ? protocol : JSON.stringify(protocol) })

/** Applies one command an entry to a machine that runs the session `s`. */
export class MachineDriver {
  machine = new Machine()
  now = 0
  /** Every event so far. */
  events = []

  constructor(protocol) {
    if (!protocol) return
    const reply = this.client().do({ type: 'create', session: 's', definition: definitionOf(protocol) })
    assert.equal(reply.status, 'ok')
  }

  get session() {
    return this.machine.getSession('s')
  }

  get holders() {
    return this.session.holders.map(({ participant, label }) => participant ?? label)
  }

  apply(...commands) {
    const events = this.machine.apply(this.now, commands).map(({ event }) => event)
    this.events.push(...events)
    return events
  }

  elapse(ms) {
    this.now += ms
    return this.apply()
  }

  client(options) {
    return new DrivenClient(this, options)
  }

  /** A request by a client of its own, shown under `label`. */
  ask(action, label, options) {
    return this.client(options).ask(action, { label })
  }

  /** A client of its own, enrolled. */
  enrolled(name, role) {
    const client = this.client()
    assert.deepEqual(client.enroll(name, role), { status: 'ok' })
    client.participant = { name, enroll: client.seq - 1 }
    return client
  }
}

class DrivenClient {
  seq = 0
  participant = undefined

  constructor(driver, { ttl = 3_600_000, address = '127.0.0.1' } = {}) {
    this.driver = driver
    this.key = `client-${driver.events.length}`
    this.lease = driver.apply({ type: 'open', ttl, tag: 0, client: this.key, address }).at(-1).lease
  }

  send(command) {
    return this.driver.apply({ lease: this.lease, client: this.key, ...command })
  }

  do(operation) {
    const events = this.send({ type: 'batch', seq: this.seq, ack: this.seq++, operations: [operation] })
    return events.find(({ type }) => type === 'replies')?.replies[0] ?? events.at(-1)
  }

  enroll(name, role) {
    return this.do({ type: 'enroll', session: 's', name, role })
  }

  leave() {
    return this.do({ type: 'leave', session: 's', ...this.participant })
  }

  /** The reply, and the ways to end the request. */
  ask(action, options) {
    const request = this.seq
    const target = { session: 's', action, participant: this.participant }
    return {
      ...this.do({ type: 'request', targets: [target], mode: 'wait', ...options }),
      client: this,
      finish: () => this.do({ type: 'end', request, as: 'finish' }),
      abort: () => this.do({ type: 'end', request, as: 'abort' }),
      cancel: () => this.do({ type: 'cancel', request }),
    }
  }
}
