// What a scenario is given: clients in the driver, faults, and the runner's independent view of the cluster.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { Link } from './link.js'
import { Client, make } from './remote.js'

/** This only bounds a wait for something that should happen. No scenario measures how fast a client is. */
const PATIENCE_MS = 20_000
const POLL_MS = 40
/** The default lease outlasts a scenario, so that its expiry cannot tidy up after a client. */
const LONG_TTL_MS = 120_000

/** Rejects with the `problem` unless the promise settles in time. */
function inTime(promise, problem) {
  const error = new Error(problem)
  const overdue = sleep(PATIENCE_MS, undefined, { ref: false }).then(() => Promise.reject(error))
  return Promise.race([promise, overdue])
}

export class Context {
  #setting
  #cleanups = []

  /** `name` is the scenario's own name for its locks, sessions, groups and workflows. */
  constructor(setting, name) {
    this.#setting = setting
    this.name = name
    this.cluster = setting.cluster
    this.token = setting.token
    this.api = (route, body, headers) => setting.cluster.call(route, body, headers)
  }

  /** Starts a driver process for this scenario alone. */
  ownDriver(env) {
    const driver = this.#setting.startDriver(env)
    this.#cleanups.push(() => driver.stop())
    return driver
  }

  async link() {
    const link = await Link.open(this.cluster.nodes)
    this.#cleanups.push(() => link.close())
    return link
  }

  /** Connects with exactly these options. */
  async connect(options, driver = this.#setting.driver) {
    const send = (op, fields) => {
      const command = driver.send(op, fields)
      return Object.assign(inTime(command, `the driver did not answer ${op}`), { id: command.id })
    }
    const client = await make(Client, send, 'connect', options)
    // Closing may take seconds over a broken link, and the next scenario need not wait for that.
    this.#cleanups.push(() => void client.close())
    return client
  }

  /** Connects through a link of its own, which is the client's `link`. With `via`, the client begins at that node. */
  async client({ driver, via, ...options } = {}) {
    const link = await this.link()
    const mend = link.cut({ nodes: via ? this.cluster.nodes.filter((node) => node !== via) : [] })
    const usual = { endpoints: link.endpoints, discover: false, token: this.token, name: this.name, ttlMs: LONG_TTL_MS }
    const client = await this.connect({ ...usual, ...options }, driver)
    // The first change opens the lease, so a fault that follows meets the scenario's own call.
    await client.fire({ lock: `${this.name}-first` })
    mend()
    return Object.assign(client, { link })
  }

  /** Opens a lease of the runner's own, to compete with the client. */
  async rival() {
    const { id: lease } = await this.api('POST /v1/leases', { ttl: '10m', name: 'rival' })
    const ask = (body) => this.api('POST /v1/requests', { lease, ...body })
    const grantOf = ({ fence }) => ({ fence, release: () => this.api(`POST /v1/grants/${fence}/finish`, { lease }) })
    const queue = async (target) => {
      const secret = { 'petrel-secret': (await ask(target)).id }
      const granted = async () => {
        const answer = await this.api(`GET /v1/requests/current?wait=${PATIENCE_MS}`, undefined, secret)
        assert.notEqual(answer.status, 'waiting', "the runner's own request was never granted")
        return grantOf(answer)
      }
      return { granted }
    }
    return {
      queue,
      acquire: async (target) => (await queue(target)).granted(),
      try: (target) => ask({ ...target, try: true }).then(grantOf, ifCode('TIMEOUT', null)),
    }
  }

  /** Returns a session as the cluster has it. A recipe's session exists only while it is in use. */
  session(name) {
    const unused = { holders: [], waiters: [] }
    return this.api(`GET /v1/sessions/${encodeURIComponent(name)}`).catch(ifCode('NOT_FOUND', unused))
  }

  /** Returns the fences of a session's holders, and the number of its waiters. */
  async usage(name) {
    const { holders, waiters } = await this.session(name)
    return { fences: holders.map(({ fence }) => fence), waiters: waiters.length }
  }

  untilWaiters(name, count) {
    return this.until(async () => (await this.usage(name)).waiters, count)
  }

  /** Waits until the session has a holder, and returns its fence. */
  async untilHeld(name) {
    let fences
    await this.until(async () => ({ fences } = await this.usage(name)).fences.length, 1)
    return fences[0]
  }

  revoke(session, fence) {
    return this.api(`POST /v1/sessions/${encodeURIComponent(session)}/release`, { fence, as: 'rollback' })
  }

  /** Creates a session whose action `add` is a lock that counts how often it has finished. */
  async counter() {
    const actions = { add: { hold: 'turn', give: 'added' } }
    const protocol = { protocol: 'counter', places: { turn: 1, added: 0 }, actions }
    await this.api('POST /v1/sessions', { name: this.name, protocol, force: true })
    const count = async () => (await this.session(this.name)).marking.added ?? 0
    return { add: { session: this.name, action: 'add' }, count }
  }

  /** Polls until `read` gives the expected value. */
  async until(read, expected) {
    const deadline = performance.now() + PATIENCE_MS
    let actual
    while (!isDeepStrictEqual((actual = await read()), expected) && performance.now() < deadline) await sleep(POLL_MS)
    assert.deepEqual(actual, expected)
  }

  /** Starts a call, waits until the cluster shows its effect, and then resets the connections with the reply unsent. */
  async loseReply({ link }, start, read, expected) {
    const thaw = link.freeze({ only: 'replies' })
    const call = start()
    await this.until(read, expected)
    link.cut()()
    thaw()
    return call
  }

  async close() {
    for (const cleanup of this.#cleanups.reverse()) await cleanup()
  }
}

/** Returns a handler of rejections that turns an error with this code into a value. */
export const ifCode = (code, value) => (error) => {
  if (error.code !== code) throw error
  return value
}
