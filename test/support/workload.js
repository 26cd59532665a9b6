import { Prng } from '#chaos/random.js'
import { RECIPES } from '#src/spec/recipes.js'
import { definitionOf } from './machine-driver.js'
import { randomProtocol, RECIPE_TARGETS } from './random-protocol.js'

export const LONG_TTL = 86_400_000

const sessionOf = ({ session, recipe, name }) => session ?? `${recipe}/${name}`

/**
 * Seeded clients of a few random sessions and recipes. `system` has the `machine`, and `apply(now, commands)`, which
 * returns its notices. `revoking` adds what takes grants away, and `changing` adds `session set` and `close`.
 * `ordering` gives most requests a fair key, and some a priority.
 */
export class Workload {
  now = 0
  clients = []
  protocols = new Map()

  constructor(seed, system, options = {}) {
    const prng = (this.prng = new Prng(seed))
    this.system = system
    this.options = options
    this.admin = this.open(LONG_TTL)
    // Two names that UTF-8 cannot tell apart.
    for (const session of ['s', '\ud800', '\ud801'].slice(0, prng.pick([1, 2, 2, 3]))) {
      this.protocols.set(session, randomProtocol(prng, options))
      this.create(session)
    }
    this.recipes = prng.chance(0.6) ? prng.some(RECIPE_TARGETS) : []
    this.spanning = prng.pick([0, 0.3, 0.7])
  }

  create(session) {
    this.do(this.admin, { type: 'create', session, definition: definitionOf(this.protocols.get(session)) })
  }

  apply(...commands) {
    const events = this.system.apply(this.now, commands).map(({ event }) => event)
    for (const event of events) {
      const client = this.clients.find(({ lease }) => lease === event.lease)
      if (event.type === 'ended') this.clients = this.clients.filter((other) => other !== client)
      const request = event.type === 'granted' && client?.requests.find(({ seq }) => seq === event.request)
      if (request) request.grantedAt = this.now
    }
    return events
  }

  elapse(ms) {
    this.now += ms
    this.apply()
  }

  open(ttl) {
    const { lease } = this.apply({ type: 'open', ttl, tag: 0, client: 'c' }).at(-1)
    return { lease, seq: 0, requests: [], enrolments: [] }
  }

  do(client, operation) {
    const { lease } = client
    const events = this.apply({
      type: 'batch',
      client: 'c',
      lease,
      seq: client.seq,
      ack: client.seq++,
      operations: [operation],
    })
    return events.find(({ type }) => type === 'replies').replies[0]
  }

  step() {
    const { prng, options } = this
    if (this.clients.length < 5) return this.clients.push(this.open(prng.pick([LONG_TTL, LONG_TTL, 2000])))
    const client = prng.pick(this.clients)
    const waits = client.requests.filter(({ grantedAt }) => grantedAt === undefined)
    const grants = client.requests.filter((request) => !waits.includes(request))
    const choices = [
      [waits.length < 4 ? 24 : 2, () => this.ask(client, this.targetsFor(client), this.manner())],
      [
        grants.length && 14,
        () => this.end(client, prng.pick(grants), { type: 'end', as: prng.pick(['finish', 'finish', 'abort']) }),
      ],
      [waits.length * 2, () => this.end(client, prng.pick(client.requests), { type: 'cancel' })],
      [6, () => this.elapse(prng.pick([1, 50, 50, 100, 250]))],
      [client.enrolments.length < 2 ? 6 : 1, () => this.enroll(client)],
      [client.enrolments.length && 1, () => this.leave(client)],
      [1, () => this.close(client)],
      [options.revoking ? 4 : 2, () => this.resolve(client)],
      [
        options.revoking ? 1 : 0,
        () =>
          this.apply({
            type: 'renew',
            client: 'c',
            lease: client.lease,
            tag: 0,
            ack: 0,
            resync: [0, 1, 2, 3, 5, 8, 13, 21],
          }),
      ],
      [options.changing ? 2 : 0, () => this.change()],
    ]
    prng.pick(choices.flatMap(([weight, choice]) => Array(weight).fill(choice)))()
  }

  manner() {
    const { prng } = this
    if (this.options.revoking && prng.chance(0.2)) return { owner: prng.pick(['one', 'two']) }
    return prng.pick([{}, {}, {}, {}, {}, {}, { mode: 'try' }, { fire: true }])
  }

  orderFor(targets) {
    const { prng } = this
    if (!this.options.ordering || targets.some((target) => this.rulesOf(target).turns || this.isGrouped(target)))
      return {}
    const [key, weight] = prng.pick([['a', 3], ['a', 3], ['b', 1], ['c', 2]]) // prettier-ignore
    return {
      ...(prng.chance(0.8) && { fair: { key, weight } }),
      ...(prng.chance(0.1) && { priority: prng.pick([-1, 1]) }),
    }
  }

  protocolOf({ recipe, session }) {
    return RECIPES[recipe] ?? this.protocols.get(session)
  }

  rulesOf(target) {
    return this.protocolOf(target).actions[target.action]
  }

  isGrouped(target) {
    return this.protocolOf(target).together?.some((group) => target.action in group)
  }

  /** All that can be asked for in the target's session. */
  neighboursOf(target) {
    if (target.recipe) return RECIPE_TARGETS.filter((other) => sessionOf(other) === sessionOf(target))
    return Object.keys(this.protocolOf(target).actions).map((action) => ({ ...target, action }))
  }

  /** Things that the client may ask for in one request. */
  targetsFor({ enrolments }) {
    const { prng } = this
    const own = [...this.protocols].flatMap(([session, { roles, actions }]) =>
      [...(roles ? [] : [{}]), ...enrolments.filter((one) => one.session === session)].flatMap(
        ({ participant, role }) =>
          Object.keys(actions)
            .filter((action) => (actions[action].role ?? role) === role)
            .map((action) => ({ session, action, participant })),
      ),
    )
    const isAlone = (target) => this.rulesOf(target).turns || this.isGrouped(target)
    const targets = []
    for (const target of prng.shuffled([...own, ...this.recipes])) {
      const fits = (other) =>
        !isAlone(target) &&
        !isAlone(other) &&
        this.rulesOf(other).instant === this.rulesOf(target).instant &&
        (sessionOf(other) !== sessionOf(target) || (!target.recipe && prng.chance(0.3)))
      if (!targets.every(fits)) continue
      if (targets.push(target) === 3 || !prng.chance(this.spanning)) break
    }
    return targets
  }

  ask(client, targets, manner) {
    if (targets.length === 0 && !manner.adopt) return
    const request = { seq: client.seq, targets, askedAt: this.now }
    const { status } = this.do(client, { type: 'request', targets, mode: 'wait', ...manner, ...this.orderFor(targets) })
    if (status === 'granted') request.grantedAt = this.now
    if (status === 'granted' || status === 'queued') client.requests.push(request)
  }

  end(client, request, operation) {
    client.requests = client.requests.filter((other) => other !== request)
    this.do(client, { ...operation, request: request.seq })
  }

  enroll(client) {
    const [session, { roles }] = this.prng.pick([...this.protocols])
    const role = roles && this.prng.pick(Object.keys(roles))
    const peers = this.clients
      .flatMap(({ enrolments }) => enrolments)
      .filter((one) => one.session === session && one.role === role)
    if (peers.length >= 3) return
    const participant = { name: `${client.lease}.${client.seq}`, enroll: client.seq }
    this.do(client, { type: 'enroll', session, name: participant.name, role })
    client.enrolments.push({ session, role, participant })
  }

  leave(client) {
    const { session, participant } = client.enrolments.shift()
    this.do(client, { type: 'leave', session, ...participant })
  }

  close({ lease }) {
    // The event `ended` comes only with a later entry if the lease's cleanup does not fit into this one.
    this.clients = this.clients.filter((other) => other.lease !== lease)
    this.apply({ type: 'close', client: 'c', lease })
  }

  holders() {
    const { machine } = this.system
    return machine.views
      .list()
      .flatMap(({ name }) => machine.views.describe(name).holders.map((one) => ({ ...one, session: name })))
  }

  resolve(client) {
    const { prng, options } = this
    const holders = this.holders().filter(({ parked }) => parked || options.revoking)
    if (holders.length === 0) return
    const { session, action, fence, parked } = prng.pick(holders)
    if (parked && options.revoking && prng.chance(0.6))
      this.ask(client, prng.pick([[], [{ session, action }]]), { adopt: fence })
    else this.do(this.admin, { type: 'resolve', session, fence, as: prng.pick(['finish', 'rollback']) })
  }

  change() {
    const { prng } = this
    const own = prng.pick([...this.protocols.keys()])
    const [session, param] = prng.pick([
      [own, 'size'],
      ['semaphore/k', 'permits'],
      ['barrier/k', 'parties'],
    ])
    if (prng.chance(0.15)) this.do(this.admin, { type: 'close-session', session })
    else this.do(this.admin, { type: 'set', session, params: { [param]: prng.pick([0, 1, 3, 5, null]) } })
    this.create(own)
  }
}
