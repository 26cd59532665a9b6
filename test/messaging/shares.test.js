import t from 'tap'
import { MIB } from '#src/api/memory.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { createGroup, FILLERS } from '../support/fillers.js'
import { definitionOf, lock } from '../support/machine-driver.js'
import { claimsOf, joinGroup } from '../support/running-fillers.js'

const bodyOf = (length) => ({ text: JSON.stringify('x'.repeat(length)) })
const publish = (topic, length = 2000) => ({ type: 'publish', topic, body: bodyOf(length) })
const pendingIn = ({ machine }, name) => machine.messaging.groups.find(name).pending

/** The store is bounded by whichever is less. */
const BOUNDS = { messageBytes: { messageBytes: 2 * MIB }, 'the memory budget': { memoryBytes: 6 * MIB } }

async function stageWith(limits, groups) {
  const stage = await BudgetedMachine.within(1024 * MIB)
  await stage.operator.do({ type: 'set-limits', limits })
  for (const name of ['bystander', ...groups]) await stage.operator.do(createGroup(name))
  return stage
}

/** Commits each group's claim with what `emitFor(group, message)` gives, until none can. Returns how many commits passed. */
async function handle(stage, caller, groups, emitFor, most = Infinity) {
  let commits = 0
  for (let before = -1; commits > before && commits < most;) {
    before = commits
    for (const group of groups) {
      for (const claim of claimsOf(stage.machine, group)) {
        const message = stage.machine.messaging.broker.messages.get(
          stage.machine.messaging.groups.find(group).slots[0].claim.id,
        )
        const [{ error }] = await caller.batch([{ type: 'commit', ...claim, emit: emitFor(group, message) }])
        if (!error) commits++
      }
    }
  }
  return commits
}

/** Another tenant publishes a backlog, emits from a handler, sends on a channel and takes a lock. */
async function checkBystander(t, stage) {
  const caller = await stage.caller()
  await caller.do(createGroup('downstream'))
  await caller.all(20, () => publish('bystander', 100))
  await joinGroup(caller, 'bystander')
  const emit = [{ topic: 'downstream', body: bodyOf(1000) }]
  t.equal(await handle(stage, caller, ['bystander'], () => emit), 20)
  await caller.do({ type: 'create', session: 'room', definition: definitionOf({ protocol: 'p', channels: { c: {} } }) })
  const enroll = caller.seq
  await caller.do({ type: 'enroll', session: 'room', name: 'me' })
  await caller.do({ type: 'send', enroll, channel: 'c', echo: true, body: bodyOf(1000) })
  await caller.all(100, (at) => ({ type: 'request', targets: [lock(`l${at}`)], mode: 'wait' }))
}

for (const [bound, limits] of Object.entries(BOUNDS)) {
  t.test(`two groups that multiply each other's messages leave others room within ${bound}`, async (t) => {
    const stage = await stageWith(limits, ['a', 'b'])
    const caller = await stage.caller()
    await caller.do(publish('a'))
    for (const group of ['a', 'b']) await joinGroup(caller, group)
    const twice = (group) => [1, 2].map(() => ({ topic: group === 'a' ? 'b' : 'a', body: bodyOf(2000) }))
    const commits = await handle(stage, caller, ['a', 'b'], twice)
    t.equal(pendingIn(stage, 'a') + pendingIn(stage, 'b'), 1 + commits, 'no message is lost')
    t.match((await caller.repeat(() => publish('a'))).refusal, { code: 'LIMIT', message: /the group "a"/ })
    await checkBystander(t, stage)

    const pending = pendingIn(stage, 'a') + pendingIn(stage, 'b')
    t.equal(await handle(stage, caller, ['a', 'b'], () => []), pending, 'they drain once they stop emitting')
  })

  t.test(`a group that nobody consumes leaves room within ${bound}, even for its own publisher`, async (t) => {
    const stage = await stageWith(limits, ['stuck', 'other'])
    const caller = await stage.caller()
    t.match((await caller.repeat(() => publish('stuck'))).refusal, { code: 'LIMIT' })
    await caller.all(5, () => publish('other'))
    await checkBystander(t, stage)
  })

  t.test(`a publisher that floods many groups leaves others room within ${bound}`, async (t) => {
    const groups = Array.from({ length: 60 }, (_, at) => `g${at}`)
    const stage = await stageWith(limits, groups)
    const caller = await stage.caller()
    for (const group of groups) await caller.repeat(() => publish(group))
    await checkBystander(t, stage)
  })

  for (const kind of ['messages for many receivers', 'messages that wait for room', 'uploads']) {
    t.test(`${kind} leave others room within ${bound}`, async (t) => {
      const stage = await stageWith({ memoryBytes: 24 * MIB, ...limits }, [])
      t.match((await FILLERS[kind](await stage.caller())).refusal, { code: 'LIMIT' })
      await checkBystander(t, stage)
    })
  }

  t.test(`a cycle that passes messages on keeps moving when another has filled ${bound}`, async (t) => {
    const stage = await stageWith(limits, ['runaway', 'a', 'b'])
    const caller = await stage.caller()
    const { replies } = await caller.repeat(() => publish('a'))
    await caller.do(publish('runaway'))
    for (const group of ['runaway', 'a', 'b']) await joinGroup(caller, group)
    await handle(stage, caller, ['runaway'], () => [1, 2].map(() => ({ topic: 'runaway', body: bodyOf(2000) })))
    // Each message goes round twice, and is a character shorter each time.
    const passOn = (group, { length }) =>
      length > 1999 ? [{ topic: group === 'a' ? 'b' : 'a', body: bodyOf(length - 3) }] : []
    t.equal(await handle(stage, caller, ['a', 'b'], passOn), 4 * replies.length)
    t.equal(pendingIn(stage, 'a') + pendingIn(stage, 'b'), 0)
  })

  t.test(`a hot standby that has stopped reading does not fill ${bound}`, async (t) => {
    const stage = await stageWith(limits, [])
    const caller = await stage.caller()
    await caller.do(createGroup('g', { standby: { secondary: 'hot' } }))
    for (let instance = 0; instance < 2; instance++) await joinGroup(caller, 'g')
    for (let round = 0; round < 200; round++) {
      await caller.do(publish('g', 20_000))
      await handle(stage, caller, ['g'], () => [])
    }
    t.equal(pendingIn(stage, 'g'), 0)
    await checkBystander(t, stage)
  })
}
