import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { Model } from '../support/model/model.js'
import { canStartInTurn, newSession } from '../support/model/net.js'
import { isEnabled } from '../support/model/order.js'
import { forSeeds } from '../support/random-protocol.js'
import { LONG_TTL, Workload } from '../support/workload.js'

function grantsIn(notices, [command]) {
  const grants = notices.flatMap(({ event: { type, lease, request, fence, seq, replies } }) => {
    if (type === 'granted') return { lease, request, fence }
    const [reply] = type === 'replies' && command.operations[0].type === 'request' ? replies : []
    return reply?.status === 'granted' ? { lease, request: seq, fence: reply.fence } : []
  })
  return grants.sort((a, b) => a.fence - b.fence)
}

function machineBesideModel() {
  const [machine, model] = [new Machine(), new Model()]
  const apply = (now, commands) => {
    const notices = machine.apply(now, commands)
    assert.deepEqual(grantsIn(notices, commands), model.apply(now, commands))
    assert.equal(machine.nextDue, model.nextDue, 'the next patience runs out at the same time')
    return notices
  }
  return { machine, model, apply }
}

t.test('on random nets the machine grants what the model does, and queueing never deadlocks', async (t) => {
  let heldBack = 0
  forSeeds(60, (seed) => {
    const system = machineBesideModel()
    const { machine, model } = system
    const workload = new Workload(seed, system, { holdsOnly: seed % 3 === 0 })
    for (let step = 0; step < 150; step++) workload.step()
    for (const { name } of machine.listSessions()) {
      for (const [place, tokens] of Object.entries(machine.getSession(name).marking)) {
        assert.equal(tokens, model.sessions.get(name).counts[`tokens.${place}`])
      }
    }
    if (model.waiters.some(isEnabled)) heldBack++
    // Time alone must be enough, since a holder may itself be waiting.
    for (let holders = [undefined]; holders.length > 0;) {
      while (machine.nextDue < LONG_TTL) workload.elapse(machine.nextDue - workload.now)
      assert(!model.waiters.some(isEnabled), 'whatever is enabled has been granted')
      holders = workload.clients.flatMap((client) =>
        client.requests.flatMap((one) => (one.grantedAt >= 0 ? { client, one } : [])),
      )
      for (const { client, one } of holders) workload.end(client, one, { type: 'end', as: 'finish' })
    }
  })
  t.ok(heldBack > 0, `${heldBack} runs ended with a request held back`)
})

const TICK_MS = 50
const HOLD_MS = 4 * TICK_MS
const BACKLOG = 6
const LONGEST_WAIT_MS = 100 * TICK_MS

/** Whether it could start if nothing ran. Where actions only hold, such a waiter always reserves. */
function fitsWhenIdle(workload, targets) {
  return [...workload.protocols].every(([session, protocol]) => {
    const parts = targets.filter((target) => target.session === session)
    const named = parts.map((target) => ({ name: target.action, rules: workload.rulesOf(target), count: 1 }))
    return canStartInTurn(named, newSession(protocol).counts)
  })
}

t.test('no reserving waiter starves under a stream of overlapping holds at no higher priority', async (t) => {
  let longest = 0
  forSeeds(12, (seed) => {
    const machine = new Machine()
    const workload = new Workload(seed, { machine, apply: machine.apply.bind(machine) }, { holdsOnly: true })
    const top = workload.dice.pick([0, 0, 1])
    const priorityOf = (targets) => Math.max(...targets.map((target) => workload.rulesOf(target).priority ?? 0))
    const isOwed = ({ targets }) => priorityOf(targets) === top && !workload.isGrouped(targets[0])
    while (workload.now < 1.5 * LONGEST_WAIT_MS) {
      // Newcomers ask before any hold ends, so that there is never a lull. Each is a new client, with a new seat.
      for (let asked = 0; asked < 2; asked++) {
        const targets = workload.targetsFor({ enrolments: [] })
        const waiting = workload.clients.filter(({ requests: [request] }) => request.grantedAt === undefined)
        if (targets.length === 0 || priorityOf(targets) > top || !fitsWhenIdle(workload, targets)) continue
        const client = workload.open(LONG_TTL)
        workload.clients.push(client)
        workload.ask(client, targets, waiting.length < BACKLOG ? {} : { mode: 'try' })
        if (client.requests.length === 0) workload.close(client)
      }
      for (const client of workload.clients) {
        const [request] = client.requests
        const since = workload.now - (request.grantedAt ?? request.askedAt)
        if (request.grantedAt === undefined && isOwed(request)) longest = Math.max(longest, since)
        else if (since >= HOLD_MS) workload.close(client)
        assert(longest < LONGEST_WAIT_MS, `${JSON.stringify(request)} starves`)
      }
      workload.elapse(TICK_MS)
    }
  })
  t.ok(longest > HOLD_MS, `the longest wait was ${longest} ms`)
})
