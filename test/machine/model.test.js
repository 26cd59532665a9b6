import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { DelayWorkload, TenantWorkload } from '../support/delay-workload.js'
import { Model } from '../support/model/model.js'
import { canStartInTurn, newSession } from '../support/model/net.js'
import { headsOf, isEnabled } from '../support/model/order.js'
import { forSeeds } from '../support/random-protocol.js'
import { LONG_TTL, Workload } from '../support/workload.js'

const LOOK_AHEAD = 16

function grantsIn(notices, [command]) {
  const grants = notices.flatMap(({ event: { type, lease, request, fence, seq, replies } }) => {
    if (type === 'granted') return { lease, request, fence }
    const [reply] = type === 'replies' && command.operations[0].type === 'request' ? replies : []
    return reply?.status === 'granted' ? { lease, request: seq, fence: reply.fence } : []
  })
  return grants.sort((a, b) => a.fence - b.fence)
}

/** These nets are smaller than the look-ahead, so both cluster versions must follow the model exactly. */
function machineBesideModel(seed) {
  const machine = seed % 4 === 0 ? new Machine() : Machine.forNewCluster()
  const model = new Model(machine.settings.version)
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
    const system = machineBesideModel(seed)
    const { machine, model } = system
    const workload = new Workload(seed, system, { holdsOnly: seed % 3 === 0, ordering: seed % 2 === 1 })
    // Each key has queues of its own, so a run ends early if one more queue could go beyond the look-ahead.
    for (let step = 0; step < 150 && headsOf(model.waiters).length < LOOK_AHEAD; step++) workload.step()
    for (const { name } of machine.views.list()) {
      for (const [place, tokens] of Object.entries(machine.views.describe(name).marking)) {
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

function machineBesideModelWithDelays() {
  const [machine, model] = [Machine.forNewCluster(), new Model()]
  const apply = (now, commands) => {
    const notices = machine.apply(now, commands)
    assert.deepEqual(grantsIn(notices, commands), model.apply(now, commands))
    // The machine also asks for entries that return tokens for which nobody waits.
    assert(machine.nextDue > now && machine.nextDue <= model.nextDue, 'the machine wakes in time')
    return notices
  }
  return { machine, model, apply }
}

t.test('with rates and cooldowns too, the machine grants what the model does, and no later', async (t) => {
  let delayed = 0
  forSeeds(30, (seed) => {
    const { machine, model, apply } = machineBesideModelWithDelays()
    const workload = new DelayWorkload(
      seed,
      { machine, apply },
      { holdsOnly: seed % 3 === 0, ordering: seed % 2 === 1 },
    )
    for (let step = 0; step < 150; step++) workload.step()
    delayed += machine.views.waits().filter(({ delayMs }) => delayMs > 0).length
    while (machine.nextDue < LONG_TTL) workload.elapse(machine.nextDue - workload.now)
    assert(!model.waiters.some(isEnabled), 'whatever is enabled has been granted')
    for (const { name } of machine.views.list()) {
      for (const [place, tokens] of Object.entries(machine.views.describe(name).marking))
        assert.equal(tokens, model.sessions.get(name).counts[`tokens.${place}`])
    }
  })
  t.ok(delayed > 0, `${delayed} requests waited for delayed tokens`)
})

t.test('claims on a rate follow the model, and time alone ends them', async (t) => {
  let claimed = 0
  forSeeds(12, (seed) => {
    const system = machineBesideModelWithDelays()
    const { machine, model } = system
    const workload = new TenantWorkload(seed, system)
    for (let step = 0; step < 200 && headsOf(model.waiters).length < LOOK_AHEAD; step++) {
      workload.step()
      if (machine.views.waits().some(({ blockedBy }) => blockedBy.includes('claim'))) claimed++
    }
    while (machine.nextDue < LONG_TTL) workload.elapse(machine.nextDue - workload.now)
    assert(!model.waiters.some(isEnabled), 'whatever is enabled has been granted')
  })
  t.ok(claimed > 0, `a claim held a request back after ${claimed} steps`)
})

const TICK_MS = 50
const HOLD_MS = 4 * TICK_MS
const BACKLOG = 2
const MAX_WAIT_MS = 100 * TICK_MS

/** Whether it could start if nothing ran. Where actions only hold, such a waiter always reserves. */
function fitsWhenIdle(workload, targets) {
  return [...workload.protocols].every(([session, protocol]) => {
    const parts = targets.filter((target) => target.session === session)
    const named = parts.map((target) => ({ name: target.action, rules: workload.rulesOf(target), count: 1 }))
    return canStartInTurn(named, newSession(protocol).counts)
  })
}

/** One tick of an adversary whose holds overlap, so that there is never a lull. Each request is a new client's. */
function press(workload, stream, victim) {
  const isWaiting = ({ requests: [request] }) => request.grantedAt === undefined
  for (const targets of stream) {
    const backlog = workload.clients.filter((client) => client.requests[0].targets === targets && isWaiting(client))
    if (backlog.length < BACKLOG && workload.prng.chance(0.7)) askAsNewcomer(workload, targets)
  }
  for (const client of workload.clients) {
    if (client !== victim && workload.now - client.requests[0].grantedAt >= HOLD_MS) workload.close(client)
  }
  workload.elapse(TICK_MS)
}

function askAsNewcomer(workload, targets) {
  const client = workload.open(LONG_TTL)
  workload.clients.push(client)
  workload.ask(client, targets, {})
  return client
}

t.test('no reserving waiter starves under a stream of overlapping holds at no higher priority', async (t) => {
  let longest = 0
  forSeeds(25, (seed) => {
    const machine = Machine.forNewCluster()
    const workload = new Workload(seed, { machine, apply: machine.apply.bind(machine) }, { holdsOnly: true })
    const priorityOf = (targets) => Math.max(...targets.map((target) => workload.rulesOf(target).priority ?? 0))
    const draw = () => workload.targetsFor({ enrolments: [] })
    for (let round = 0; round < 8; round++) {
      const wanted = draw()
      if (workload.isGrouped(wanted[0]) || !fitsWhenIdle(workload, wanted)) continue
      const rivals = wanted.map((target) => [workload.prng.pick(workload.neighboursOf(target))])
      const stream = [...rivals, draw()].filter((targets) => priorityOf(targets) <= priorityOf(wanted))
      for (let tick = 0; tick < 3; tick++) press(workload, stream)
      const victim = askAsNewcomer(workload, wanted)
      const [request] = victim.requests
      while (request.grantedAt === undefined) {
        assert(workload.now - request.askedAt < MAX_WAIT_MS, `${JSON.stringify(wanted)} starves`)
        press(workload, stream, victim)
      }
      longest = Math.max(longest, request.grantedAt - request.askedAt)
      for (const client of workload.clients) workload.close(client)
    }
  })
  t.ok(longest > HOLD_MS, `the longest wait was ${longest} ms`)
})
