import { toMilliseconds } from '#src/base/duration.js'
import { RECIPES } from '#src/spec/recipes.js'
import { charge, delay, pause, returnDue, returnUnused, stateRate } from './delays.js'
import { move, newSession } from './net.js'
import { headsOf, heldBackBy, inOrder, isEnabled, kindOf, nextToGo, notePasses } from './order.js'
import { expireClaims, paceOnCharge, paceOnGrant } from './pace.js'
import { forgetPausedTurns, turnOnArrival, turnOnWithdrawal, turnsOnGrant } from './turns.js'

function newPatience({ parts }) {
  const span = Math.min(...parts.map(({ session }) => toMilliseconds(session.protocol.patience ?? '10s')))
  return { span, left: span, runs: false, hasRun: false, passThrough: 0 }
}

/** Takes the machine's commands, valid ones only, and works out the grants with plain lists. */
export class Model {
  sessions = new Map()
  leases = []
  participants = []
  /** Requests whose group is not complete. */
  gathering = []
  waiters = []
  grants = []
  clock = { now: 0, lease: 0, arrival: 0, fence: 0 }

  constructor(version) {
    this.version = version
  }

  get nextDue() {
    const patiences = this.waiters.flatMap(({ patience }) => (patience.runs ? this.clock.now + patience.left : []))
    const awaited = [...this.waiters, ...this.gathering].flatMap(({ parts }) => parts.map(({ session }) => session))
    const returns = awaited.flatMap((session) => session.returns.map(({ due }) => due))
    const claims = awaited.map(({ pace }) => pace?.claimsUntil ?? Infinity)
    return Math.min(...patiences, ...claims, ...returns, ...this.leases.map(({ deadline }) => deadline))
  }

  /** Returns the grants, in order. */
  apply(now, commands) {
    this.granted = []
    for (const { patience } of this.waiters) if (patience.runs) patience.left -= now - this.clock.now
    this.clock.now = now
    for (const session of this.sessions.values()) returnDue(session, now)
    for (const session of this.sessions.values()) expireClaims(session, now)
    for (const lease of this.leases) if (lease.deadline <= now) this.endLease(lease)
    for (const { patience } of this.waiters) {
      if (patience.left > 0) continue
      patience.left = patience.span *= 2
      patience.passThrough = this.clock.arrival
    }
    this.settle()
    for (const command of commands) {
      const lease = this.leases.find(({ id }) => id === command.lease)
      if (command.type === 'open') {
        this.leases.push({ id: ++this.clock.lease, deadline: now + command.ttl, seat: ++this.clock.arrival })
      } else if (lease && command.type === 'close') this.endLease(lease)
      else if (lease) this.operate(lease, command.seq, command.operations[0])
      this.settle()
    }
    return this.granted
  }

  operate(lease, seq, operation) {
    const { type, session, name, role } = operation
    const isNamed = (request) => request.lease === lease.id && request.seq === operation.request
    if (type === 'create') this.sessions.set(session, newSession(JSON.parse(operation.definition)))
    if (type === 'request') this.ask(lease, seq, operation)
    const held = this.grants.find((grant) => !grant.parked && isNamed(grant))?.parts ?? []
    for (const { rate, cost } of operation.charges ?? [])
      for (const part of held.filter(({ sessionName }) => sessionName === `rate/${rate}`)) {
        paceOnCharge(part, cost, this.clock.now)
        charge(part, cost, this.clock.now)
      }
    if (type === 'end') this.end(isNamed, operation.as)
    if (type === 'cancel') {
      this.end(isNamed, 'rollback')
      for (const part of held) returnUnused(part)
    }
    if (type === 'pause-rate') {
      if (!this.sessions.has(`rate/${name}`)) this.sessions.set(`rate/${name}`, newSession(RECIPES.rate))
      pause(this.sessions.get(`rate/${name}`), this.clock.now + operation.ms)
    }
    if (type === 'enroll') {
      this.participants.push({ session, name, role, lease: lease.id, seat: ++this.clock.arrival })
      this.countRoles()
    }
    if (type === 'leave') {
      this.end(({ parts }) => parts.some(({ participant }) => participant === name), 'abort')
      this.participants = this.participants.filter((participant) => participant.name !== name)
      this.countRoles()
    }
    if (type === 'resolve') {
      const grant = this.grants.find(({ fence }) => fence === operation.fence)
      for (const part of grant.parts) if (part.sessionName === session) this.move(part, operation.as)
      grant.parts = grant.parts.filter((part) => part.sessionName !== session)
    }
  }

  ask(lease, seq, { targets, mode, fire, fair, priority }) {
    const parts = targets.map(({ recipe, name, params, session: sessionName, action, count = 1, participant }) => {
      sessionName ??= `${recipe}/${name}`
      if (!this.sessions.has(sessionName)) this.sessions.set(sessionName, newSession(RECIPES[recipe], params))
      const session = this.sessions.get(sessionName)
      if (recipe === 'rate') stateRate(session, params)
      const rules = session.protocol.actions[action]
      return { session, sessionName, name: action, rules, count, participant: participant?.name }
    })
    const { seat } = this.participants.find(({ name }) => name === parts[0].participant) ?? lease
    const request = { lease: lease.id, seq, parts, seat, fair, priority, fire: fire || parts[0].rules.instant }
    const arrival = (request.arrival = ++this.clock.arrival)
    if (parts[0].session.protocol.together?.some((group) => parts[0].name in group)) this.gathering.push(request)
    else this.enqueue([request], { arrival, kind: kindOf(request), seat, fair, priority })
    if (fair) turnOnArrival(this, this.waiters.at(-1))
    this.settle()
    if (mode === 'try' && !this.grants.includes(request)) this.end((other) => other === request)
  }

  enqueue(requests, fields) {
    const parts = requests.flatMap((request) => request.parts)
    const patience = newPatience({ parts })
    this.waiters.push({ requests, parts, patience, passedIn: new Set(), fenceAtArrival: this.clock.fence, ...fields })
    this.waiters.at(-1).version = this.version
  }

  withdraw(request) {
    const waiter = this.waiters.find(({ requests }) => requests.includes(request))
    if (waiter) {
      const [head, heir] = this.waiters.filter(({ kind }) => kind === waiter.kind)
      const successor = turnOnWithdrawal(this, waiter)
      const isHead =
        successor && this.waiters.find((one) => one !== waiter && one.kind === successor.kind) === successor
      if (isHead) successor.patience = waiter.patience.hasRun ? waiter.patience : newPatience(successor)
      else if (head === waiter && heir) heir.patience = waiter.patience
      this.waiters = this.waiters.filter((other) => other !== waiter)
      if (waiter.isGroup) this.gathering.push(...waiter.requests)
    }
    this.gathering = this.gathering.filter((other) => other !== request).sort((a, b) => a.arrival - b.arrival)
    forgetPausedTurns(this)
  }

  end(isMeant, as) {
    const waiting = [...this.waiters.flatMap(({ requests }) => requests), ...this.gathering]
    for (const request of waiting.filter(isMeant).sort((a, b) => a.arrival - b.arrival)) this.withdraw(request)
    for (const grant of this.grants.filter((one) => !one.parked && isMeant(one))) {
      const endingOf = ({ rules }) => (as === 'abort' ? (rules.onAbort ?? 'rollback') : as)
      for (const part of grant.parts) if (endingOf(part) !== 'park') this.move(part, endingOf(part))
      grant.parts = grant.parts.filter((part) => endingOf(part) === 'park')
      grant.parked = true
    }
    this.grants = this.grants.filter(({ parts }) => parts.length > 0)
  }

  move(part, phase) {
    move(part.session.counts, part, phase)
    delay(part, phase, this.clock.now)
  }

  endLease({ id }) {
    this.end(({ lease }) => lease === id, 'abort')
    this.leases = this.leases.filter((lease) => lease.id !== id)
    this.participants = this.participants.filter(({ lease }) => lease !== id)
    this.countRoles()
  }

  countRoles() {
    for (const [name, session] of this.sessions) {
      const roles = Object.entries(session.protocol.roles ?? {})
      for (const [role] of roles) {
        session.counts[`count.${role}`] = this.participants.filter((p) => p.session === name && p.role === role).length
      }
      session.started ||= roles.every(([role, { min = 0 }]) => session.counts[`count.${role}`] >= min)
    }
  }

  settle() {
    for (const name of [...this.sessions.keys()].sort()) this.formGroups(this.sessions.get(name))
    for (let waiter; (waiter = nextToGo(inOrder(this.waiters), this.grants));) this.grant(waiter)
    const order = inOrder(this.waiters)
    const holdingBack = headsOf(order).flatMap((head) => (isEnabled(head) ? heldBackBy(head, order, this.grants) : []))
    for (const waiter of order) waiter.patience.runs = holdingBack.includes(waiter)
    for (const { patience } of order) patience.hasRun ||= patience.runs
  }

  formGroups(session) {
    const fill = ([action, ...rest], chosen) => {
      if (!action) return chosen
      for (const request of this.gathering) {
        const [{ session: where, name, participant }] = request.parts
        const isTaken = chosen.some(
          (one) => one === request || (participant && one.parts[0].participant === participant),
        )
        const filled = where === session && name === action && !isTaken && fill(rest, [...chosen, request])
        if (filled) return filled
      }
    }
    for (const group of session.protocol.together ?? []) {
      const places = Object.entries(group).flatMap(([name, count]) =>
        Array(session.params?.[count] ?? count).fill(name),
      )
      for (let requests; (requests = fill(places, []));) {
        const arrival = ++this.clock.arrival
        this.enqueue(
          this.gathering.filter((one) => requests.includes(one)),
          { arrival, kind: arrival, isGroup: true },
        )
        this.gathering = this.gathering.filter((one) => !requests.includes(one))
      }
    }
  }

  grant(waiter) {
    notePasses(waiter, inOrder(this.waiters))
    if (waiter.parts[0].rules.turns) this.noteTurn(waiter)
    paceOnGrant(this, waiter)
    turnsOnGrant(this, waiter)
    this.waiters = this.waiters.filter((other) => other !== waiter)
    forgetPausedTurns(this)
    for (const request of waiter.requests) {
      request.fence = ++this.clock.fence
      this.granted.push({ lease: request.lease, request: request.seq, fence: request.fence })
      for (const part of request.parts) this.move(part, 'start')
      if (!request.fire) this.grants.push(request)
      else for (const part of request.parts) this.move(part, 'finish')
    }
  }

  /** Once an earlier seat is waiting for the next round, this one is closed to those who enrol later. */
  noteTurn({ seat, kind, parts: [{ session, name }] }) {
    const round = session.rounds[name]
    const isAwaited = this.waiters.some((other) => other.kind === kind && other.seat < seat)
    const closedAt = round && seat > round.served && seat <= round.lastSeat ? round.lastSeat : Infinity
    session.rounds[name] = { served: seat, lastSeat: isAwaited ? Math.min(closedAt, this.clock.arrival) : Infinity }
  }
}
