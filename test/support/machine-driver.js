import assert from 'node:assert/strict'
import { Machine } from '#src/machine/machine.js'
import { prepareDefinition } from '#src/spec/definition.js'

export const definitionOf = (protocol) =>
  prepareDefinition({ text: typeof protocol === 'string' ? protocol : JSON.stringify(protocol) })

export const lock = (name) => ({ recipe: 'lock', name, action: 'lock' })
export const rwLock = (name, action) => ({ recipe: 'rwLock', name, action })
export const barrier = (name, parties) => ({ recipe: 'barrier', name, action: 'wait', params: { parties } })
export const semaphore = (name, permits, count = 1) => ({
  recipe: 'semaphore',
  name,
  action: 'acquire',
  params: { permits },
  count,
})

export const rate = (name, limit, per, count = 1) => ({
  recipe: 'rate',
  name,
  action: 'spend',
  params: { limit, per },
  count,
})

/** Applies one command an entry to a machine that runs the session `s`. */
export class MachineDriver {
  machine = Machine.forNewCluster()
  now = 0
  /** Every event so far. */
  events = []

  constructor(protocol) {
    if (!protocol) return
    const reply = this.client().do({ type: 'create', session: 's', definition: definitionOf(protocol) })
    assert.equal(reply.status, 'ok')
  }

  get session() {
    return this.machine.views.describe('s')
  }

  get holders() {
    return this.holdersOf('s')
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

  /** The same for any targets. */
  request(targets, label, options) {
    return this.client().request(targets, { label, ...options })
  }

  /** An operation by a client of its own. */
  do(operation) {
    return this.client().do(operation)
  }

  set(params, session = 's') {
    return this.do({ type: 'set', session, params })
  }

  resolve({ fence }, as, session = 's') {
    return this.do({ type: 'resolve', session, fence, as })
  }

  holdersOf(session) {
    return this.machine.views.describe(session).holders.map(({ participant, label }) => participant ?? label)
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

  constructor(driver, { ttl = 3_600_000, address = '127.0.0.1', name } = {}) {
    this.driver = driver
    this.key = `client-${driver.events.length}`
    this.lease = driver.apply({ type: 'open', ttl, tag: 0, client: this.key, address, name }).at(-1).lease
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

  renew() {
    return this.send({ type: 'renew', tag: 0, ack: this.seq }).at(-1)
  }

  close() {
    return this.send({ type: 'close' })
  }

  ask(action, options) {
    return this.request([{ session: 's', action, participant: this.participant }], options)
  }

  /** The reply, and the ways to end the request. */
  request(targets, options) {
    const request = this.seq
    const { lease, driver } = this
    return {
      ...this.do({ type: 'request', targets, mode: 'wait', ...options }),
      client: this,
      finish: () => this.do({ type: 'end', request, as: 'finish' }),
      charge: (rate, cost) => this.do({ type: 'end', request, as: 'finish', charges: [{ rate, cost }] }),
      abort: () => this.do({ type: 'end', request, as: 'abort' }),
      cancel: () => this.do({ type: 'cancel', request }),
      /** The event of a grant that came after the reply. */
      granted: () =>
        driver.events.find((one) => one.type === 'granted' && one.lease === lease && one.request === request),
      /** Why the cluster has recalled it, if it has. */
      recalled: () => driver.events.find((one) => one.lease === lease && one.recall?.seq === request)?.recall.error,
    }
  }
}
