// Ways to fill a machine's memory that read its state or make calls as a node would, and so need it in this process.
import { randomUUID } from 'node:crypto'
import { chainOf, createGroup, deploy, work } from './fillers.js'
import { lock, rate } from './machine-driver.js'

export const startRun = (at, input = '{}') => ({ type: 'start-run', workflow: 'w', id: `run-${at}`, input })

/** The attempts that workers have been given, each with what its report needs. */
export function runningAttempts({ workflows }) {
  return workflows.components.workers
    .all()
    .flatMap(({ row: { identity }, jobs }) =>
      [...jobs].map(({ row }) => ({ identity, attempt: [row.run, row.stage, row.fence] })),
    )
}

/** Reports on every running attempt until none is left, or all reports are refused. Returns the last refusal. */
export async function reportAll(caller, { machine }, report) {
  for (let attempts; (attempts = runningAttempts(machine)).length > 0;) {
    const replies = await caller.batch(attempts.map((attempt) => ({ ...attempt, ...report })))
    if (replies.every(({ error }) => error)) return replies[0].error
  }
  return undefined
}

/** The messages that primaries have claimed, each with what its commit needs. */
export function claimsOf({ messaging }, name) {
  return messaging.groups
    .find(name)
    .slots.flatMap(({ primary, claim }) => (claim ? { join: primary.row.seq, fence: claim.position } : []))
}

/** Joins a group, and takes up the appointment. */
export async function joinGroup(caller, group) {
  const { seq } = caller
  await caller.do({ type: 'join', group, name: 'instance', site: 'main' })
  await caller.do({ type: 'ack', inbox: { seq }, through: Number.MAX_SAFE_INTEGER })
}

const runsThatEnd = (tasks, report) => async (caller, stage) => {
  await caller.do(deploy('w', tasks))
  const { refusal } = await caller.repeat((at) => startRun(at))
  await caller.do(work('some-host.example:12345', Object.keys(tasks), 100))
  await reportAll(caller, stage, report)
  return { refusal }
}

/** Starts runs, and sends each of them `count` signals. They are kept if the task that waits comes after `first`. */
const signalling = (count, wait) => async (caller) => {
  await caller.do(deploy('w', { first: {}, wait: { waitFor: 'go', ...wait } }))
  return caller.repeat((at) => {
    const run = Math.floor(at / (count + 1))
    if (at % (count + 1) === 0) return startRun(run)
    return { type: 'signal-run', run: `run-${run}`, name: 'go', body: '{"ok":true}', id: randomUUID() }
  })
}

/** Applies `make(at)`, a hundred to an entry, until `refusalIn` finds one among the events. */
const commands = (make, refusalIn) => async (_, stage) => {
  for (let at = 0; ; at += 100) {
    const events = stage.apply(...Array.from({ length: 100 }, (_, offset) => make(at + offset)))
    const refusal = events.map(refusalIn).find(Boolean)
    if (refusal) return { refusal }
  }
}

export const callOf = (operation, rest) => ({
  type: 'call',
  client: 'http:',
  tag: '',
  id: `${randomUUID()}${randomUUID()}`,
  digest: randomUUID(),
  keyed: true,
  memo: '',
  before: 15_000,
  operations: [operation],
  ...rest,
})

export const RUNNING_FILLERS = {
  'runs that are done': runsThatEnd(chainOf(20), { type: 'task-done', output: '{"ok":true}' }),
  'runs with large outputs': runsThatEnd(chainOf(5), { type: 'task-done', output: JSON.stringify('x'.repeat(10_000)) }),
  'runs with data': runsThatEnd(chainOf(2, { writes: ['a', 'b'] }), {
    type: 'task-done',
    output: 'null',
    writes: ['a', 'b'].map((name) => ({ name, value: '{"count":123}' })),
  }),
  'runs with long histories': runsThatEnd(
    { t: { retry: { attempts: 6, backoff: 0 } } },
    { type: 'task-failed', cause: 'ж'.repeat(1000) },
  ),
  'one kept signal for each run': signalling(1, { after: 'first' }),
  'many kept signals': signalling(100, { after: 'first' }),
  'the ids of consumed signals': signalling(1, {}),
  'runs between two repeats': runsThatEnd(
    { t: { until: 'output.t.ok', every: '1h', timeout: '1d' } },
    { type: 'task-done', output: '{"ok":false}' },
  ),
  async 'parked messages'(caller, { machine }) {
    await caller.do(createGroup('g', { attempts: 1 }))
    const { refusal } = await caller.repeat(() => ({ type: 'publish', topic: 'g', body: { text: '1' } }))
    await joinGroup(caller, 'g')
    for (let claim; ([claim] = claimsOf(machine, 'g')).length > 0;)
      await caller.do({ type: 'fail', ...claim, cause: 'ж'.repeat(1000) })
    return { refusal }
  },
  async 'rates that are spent throughout their windows'(caller, stage) {
    const [per, slices, bytesOfFullRate] = [3_600_000, 100, 20_000]
    // Each rate has a limit of its own, so that no two of them share a compiled net.
    const spend = (at) => ({ type: 'request', targets: [rate(`r${at}`, 1000 + at, per)], mode: 'wait', fire: true })
    const count = Math.floor(stage.machine.memory.view().budgetBytes / bytesOfFullRate)
    for (let slice = 1; slice < slices; slice++, stage.now += per / slices) await caller.repeat(spend, count)
    return caller.repeat(spend)
  },
  leases: commands(
    () => ({ type: 'open', ttl: 86_400_000, tag: 0, client: randomUUID(), address: '203.0.113.117' }),
    ({ error }) => error,
  ),
  async 'unacknowledged replies'(_, stage) {
    const operations = Array.from({ length: 1024 }, (_, at) => ({ type: 'fire', session: `none-${at}`, action: 'a' }))
    for (;;) {
      const [{ lease }] = stage.apply({ type: 'open', ttl: 10_000, tag: 0, client: 'c' })
      const [{ replies }] = stage.apply({ type: 'batch', client: 'c', lease, seq: 0, ack: 0, operations })
      if (replies.length < operations.length) return { refusal: stage.machine.memory.limitError() }
    }
  },
  async receipts(caller, stage) {
    const fill = commands(
      (at) => callOf({ type: 'publish', topic: `nobody-${at}`, body: { text: '1' }, optional: true }),
      ({ why }) => why === 'no-memory' && stage.machine.memory.limitError(),
    )
    return fill(caller, stage)
  },
  async 'grants of HTTP callers'(caller, stage) {
    const request = (at) => ({ type: 'request', targets: [lock(`l${at}`)], mode: 'wait' })
    const fill = commands(
      (at) => callOf(request(at), { client: 'c', lease: caller.lease }),
      ({ why, answer }) => (why === 'no-memory' ? stage.machine.memory.limitError() : answer.reply.error),
    )
    return fill(caller, stage)
  },
}
