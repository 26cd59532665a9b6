// What the clients of the upgrade drill do. Everything here uses only calls that the released library has.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { COUNTER, watch } from './sim.js'
import { untilWaiting } from './waits.js'

const REST_MS = 100
const sumAmounts = { initial: 0, handle: ({ message, state }) => state + message.body }
const totalOf = async (client, group) => (await client.getGroup(group)).slots[0].state

/** Each kind of call as a step to repeat. A step throws if it sees a wrong result. */
async function stepsFor(one, two) {
  await one.createSession('counter', COUNTER, { force: true })
  await one.createSession('chat', { protocol: 'chat', channels: { lines: {} } })
  const speaker = await one.enroll('chat', { name: 'speaker' })
  const lines = (await two.enroll('chat', { name: 'listener' })).receive('lines')
  await one.createGroup({ group: 'busy', topics: ['busy'] })
  await two.joinGroup('busy', sumAmounts)
  await one.deployWorkflow({ workflow: 'double', tasks: { double: { uses: { lock: 'doubling' } } } })
  await two.work({ double: ({ input }) => 2 * input })
  const contended = { held: false, fence: 0 }
  const contend = (client, count) => () =>
    client.all([client.lock('contended'), client.semaphore('shared', { permits: 3, count })]).run(async ({ fence }) => {
      assert.ok(!contended.held && fence > contended.fence, `fence ${fence} was granted out of turn`)
      Object.assign(contended, { held: true, fence })
      await sleep(1)
      contended.held = false
    })
  return {
    add: () => one.action('counter', 'add').fire(),
    contendForOne: contend(one, 1),
    contendForThree: contend(two, 3),
    publish: () => one.publish('busy', 1),
    async chat(round) {
      await speaker.send('lines', round)
      assert.equal((await lines.next()).value.body, round)
    },
    async run(round) {
      const run = await one.startRun('double', { input: round })
      assert.deepEqual((await run.result()).output, { double: 2 * round })
    },
  }
}

/** Repeats every kind of call until `finish`, which checks that each took effect exactly once. */
export async function startTraffic(t, one, two) {
  const steps = await stepsFor(one, two)
  const rounds = Object.fromEntries(Object.keys(steps).map((kind) => [kind, 0]))
  const failures = []
  let running
  let loops
  async function repeat([kind, step]) {
    for (; running; await sleep(REST_MS)) {
      await step(rounds[kind])
      rounds[kind]++
    }
  }
  function resume() {
    running = true
    loops = Object.entries(steps).map((step) => repeat(step).catch((error) => failures.push(error)))
  }
  async function pause() {
    running = false
    await Promise.all(loops)
    assert.deepEqual(failures, [])
  }
  resume()
  t.teardown(() => (running = false))
  return {
    /** Waits until each kind of call has been served a few more times. */
    async progress() {
      const goals = Object.entries(rounds).map(([kind, count]) => [kind, count + 3])
      await eventually(() => failures.length > 0 || goals.every(([kind, goal]) => rounds[kind] >= goal))
      assert.deepEqual(failures, [])
    },
    whilePaused: (work) => pause().then(work).finally(resume),
    async finish(t) {
      await pause()
      t.equal((await one.getSession('counter')).marking.total, rounds.add, `all ${rounds.add} writes are there`)
      await eventually(async () => (await one.getGroup('busy')).pending === 0)
      t.equal(await totalOf(one, 'busy'), rounds.publish, `each of ${rounds.publish} messages was handled once`)
    },
  }
}

/** Leaves holders with waiters behind them. The function that it returns lets them all finish. */
export async function leaveWaiters(holder, waiter) {
  const gpus = (client, count) => client.semaphore('gpus', { permits: 4, count })
  const held = await holder.all([holder.lock('held'), gpus(holder, 4)]).acquire()
  const targets = [
    gpus(waiter, 3),
    gpus(waiter, 2),
    waiter.all([waiter.lock('held'), gpus(waiter, 4)]),
    gpus(waiter, 1),
  ]
  const waits = []
  for (const target of targets) {
    waits.push(watch(target.run(({ fence }) => fence)))
    await untilWaiting(holder, 'semaphore/gpus', waits.length)
  }
  return async (t) => {
    t.same(new Set(waits.map(({ state }) => state)), new Set(['pending']), 'the waiters still wait')
    t.equal(await held.release(), true, 'the grant was held throughout')
    const fences = (await Promise.all(waits.map(({ settled }) => settled))).map(({ value, error }) => value ?? error)
    t.ok(
      fences.every((fence, at) => fence > (fences[at - 1] ?? held.fence)),
      `the waiters are granted in the order in which they came: ${fences.join()}`,
    )
  }
}

/** Leaves a waiter that can preempt one grant, which helps only once another has ended. */
export async function leavePreemption(holder, waiter) {
  const actions = {
    pinned: { hold: 'slots' },
    batch: { hold: 'slots' },
    urgent: { hold: { slots: 2 }, priority: 1, preempts: 'batch' },
  }
  await holder.createSession('pool', { protocol: 'pool', places: { slots: 2 }, actions })
  const pinned = await holder.action('pool', 'pinned').acquire()
  const batch = await holder.action('pool', 'batch').acquire()
  const urgent = watch(waiter.action('pool', 'urgent').fire())
  await untilWaiting(holder, 'pool', 1)
  return async (t) => {
    t.same([urgent.state, batch.signal.aborted], ['pending', false], 'nobody was preempted in vain')
    t.equal(await pinned.release(), true)
    await eventually(() => batch.signal.aborted)
    t.equal(batch.signal.reason.code, 'REVOKED', 'the waiter preempts once that is enough')
    await batch.abort()
    t.equal((await urgent.settled).state, 'resolved')
  }
}

/** Leaves messages that a channel's receiver has not read, and messages for a group that has no instance. */
export async function leaveMessages(sender, receiver) {
  const bodies = ['first', 'x'.repeat(70_000), { last: true }]
  await sender.createSession('news', { protocol: 'news', channels: { items: {} } })
  const writer = await sender.enroll('news', { name: 'writer' })
  const items = (await receiver.enroll('news', { name: 'reader' })).receive('items')
  for (const body of bodies) await writer.send('items', body)
  await sender.createGroup({ group: 'idle', topics: ['idle'] })
  for (const amount of [1, 20, 300]) await sender.publish('idle', amount)
  return async (t) => {
    const read = []
    while (read.length < bodies.length) read.push((await items.next()).value.body)
    t.same(read, bodies, "the channel's stored messages arrive in order")
    await receiver.joinGroup('idle', sumAmounts)
    await eventually(async () => (await sender.getGroup('idle')).pending === 0)
    t.equal(await totalOf(sender, 'idle'), 321, "the group's stored messages are handled once each")
  }
}

/** Leaves runs that wait for a worker, for a lock and for a person. */
export async function leaveRuns(starter, worker) {
  const tasks = { pack: { uses: { lock: 'dock' } }, sign: { user: 'clerk', form: { ok: 'boolean' } }, label: {} }
  await starter.deployWorkflow({ workflow: 'ship', tasks })
  const dock = await starter.lock('dock').acquire()
  await worker.work({ pack: ({ input }) => `packed ${input}` })
  const inputs = [1, 2, 3]
  const runs = await Promise.all(inputs.map((input) => starter.startRun('ship', { input })))
  const results = runs.map((run) => watch(run.result()))
  return async (t) => {
    t.equal(await dock.release(), true)
    await worker.work({ label: ({ input }) => `labelled ${input}` })
    for (const item of await worker.worklist('clerk')) {
      await item.claim('ann')
      await item.complete({ ok: true })
    }
    const ended = await Promise.all(results.map(({ settled }) => settled))
    t.same(
      ended.map(({ value, error }) => value?.output ?? error),
      inputs.map((input) => ({ pack: `packed ${input}`, sign: { ok: true }, label: `labelled ${input}` })),
      'the waiting runs complete',
    )
  }
}
