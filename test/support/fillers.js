// Ways to fill a cluster's memory, one for each kind of record. They speak the client protocol, so the same ones serve
// a machine in this process and a real cluster.
import assert from 'node:assert/strict'
import { prepareGroup } from '#src/spec/group.js'
import { prepareWorkflow } from '#src/spec/workflow/read.js'
import { definitionOf, lock, semaphore } from './machine-driver.js'

const LONG_TTL = 86_400_000
const FRAME_LENGTH = 200_000
const BATCH = 200

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
const tableOf = (count, prefix, make) => Object.fromEntries(times(count, (at) => [`${prefix}${at}`, make(at)]))
/** As long as a name may be, with two bytes a character. */
const wide = (at) => String(at).padStart(1000, 'ж')
const request = (targets, options) => ({ type: 'request', targets, mode: 'wait', ...options })
const create = (session, protocol) => ({ type: 'create', session, definition: definitionOf(protocol) })
const closeSession = (session) => ({ type: 'close-session', session })
const deleteGroup = (group) => ({ type: 'delete-group', group, force: true })

export const createGroup = (group, rest) => ({
  type: 'create-group',
  settings: prepareGroup({ text: JSON.stringify({ group, topics: [group], ...rest }) }),
})
export const deploy = (workflow, tasks, uses) => ({
  type: 'deploy',
  definition: prepareWorkflow(JSON.stringify({ workflow, tasks, uses })),
})
export const chainOf = (count, task = {}) =>
  tableOf(count, 't', (at) => (at === 0 ? task : { ...task, after: `t${at - 1}` }))
export const work = (name, tasks, concurrency = 1) => ({
  type: 'work',
  identity: name.slice(-32).padStart(16, '-'),
  name,
  tasks,
  concurrency,
  has: [],
})

/** One lease. `ask(command, type)` sends a command, and resolves to the first event of that type. */
export class Caller {
  seq = 0

  static async open(ask, ttl = LONG_TTL) {
    const { lease } = await ask({ type: 'open', ttl, tag: 0 }, 'opened')
    return Object.assign(new Caller(), { ask, lease })
  }

  /** An expensive batch is answered in parts, so the unanswered operations are sent again, as the library does. */
  async batch(operations) {
    const replies = []
    while (replies.length < operations.length) {
      const { lease, seq } = this
      const unanswered = operations.slice(replies.length)
      const answer = await this.ask({ type: 'batch', lease, seq, ack: seq, operations: unanswered }, 'replies')
      assert.equal(answer.seq, seq)
      replies.push(...answer.replies)
      this.seq += answer.replies.length
    }
    assert.equal(replies.length, operations.length)
    return replies
  }

  /** Sends `make(0)`, `make(1)` and so on, until `count` or a refusal. Returns the replies before that, and the refusal. */
  async repeat(make, count = Infinity) {
    const replies = []
    for (let at = 0; at < count;) {
      const operations = []
      for (let length = 0; at < count && operations.length < BATCH && length < FRAME_LENGTH;) {
        operations.push(make(at++))
        length += JSON.stringify(operations.at(-1)).length
      }
      const answered = await this.batch(operations)
      replies.push(...answered.filter(({ status }) => status !== 'failed'))
      const refusal = answered.find(({ status }) => status === 'failed')?.error
      if (refusal) return { replies, refusal, tried: at }
    }
    return { replies, tried: count }
  }

  /** For operations that must succeed. */
  async all(count, make) {
    const { replies, refusal } = await this.repeat(make, count)
    assert.equal(refusal, undefined, refusal?.message)
    return replies
  }

  async do(operation) {
    return (await this.all(1, () => operation))[0]
  }

  /** For what may have ended, or may never have existed, since the batch with a refusal was accepted in part. */
  async each(count, make) {
    for (let from = 0; from < count; from += BATCH) {
      const replies = await this.batch(times(Math.min(BATCH, count - from), (at) => make(from + at)))
      for (const { error } of replies) assert.ok(!error || ['NOT_FOUND', 'CLOSED'].includes(error.code), error?.message)
    }
  }

  async removeRuns() {
    for (let after = 0; after !== undefined;) after = (await this.do({ type: 'remove-runs', after })).next
  }

  close() {
    return this.ask({ type: 'close', lease: this.lease }, 'ended')
  }
}

/** `prepare` comes first, then `make(at)` until it is refused, and `undo(at)` for each once the lease has been closed. */
function filler({ prepare = [], make, undo, last = [] }) {
  return async (caller) => {
    for (const operation of prepare) await caller.do(operation)
    const { refusal, tried } = await caller.repeat(make)
    const drain = async (operator) => {
      if (undo) await operator.each(tried, undo)
      for (const operation of last) await operator.do(operation)
    }
    return { refusal, drain }
  }
}

function runsOf(tasks, { input = '{}', inputOf = () => input, prepare = [], uses } = {}) {
  const fill = filler({
    prepare: [deploy('w', tasks, uses), ...prepare],
    make: (at) => ({ type: 'start-run', workflow: 'w', id: `run-${at}`, input: inputOf(at) }),
    undo: (at) => ({ type: 'cancel-run', id: `run-${at}` }),
    last: [{ type: 'retire', workflow: 'w' }],
  })
  return async (caller) => {
    const { refusal, drain } = await fill(caller)
    return { refusal, drain: (operator) => drain(operator).then(() => operator.removeRuns()) }
  }
}

const protocolsOf = (protocol) =>
  filler({
    make: (at) => ({
      type: 'create',
      session: `s${at}`,
      definition: JSON.stringify({ protocol: `p${at}`, ...protocol }),
    }),
    undo: (at) => closeSession(`s${at}`),
  })

function workflowsOf(tasks) {
  const { definition } = deploy('NAME', tasks)
  return filler({
    make: (at) => ({ type: 'deploy', definition: definition.replace('NAME', `w${at}`) }),
    undo: (at) => ({ type: 'retire', workflow: `w${at}` }),
  })
}

function groupsOf(rest) {
  const { settings } = createGroup('g', rest)
  const topicsOf = (at) => settings.topics.map((filter) => `g${at}.${filter}`)
  return filler({
    make: (at) => ({ type: 'create-group', settings: { ...settings, name: `g${at}`, topics: topicsOf(at) } }),
    undo: (at) => deleteGroup(`g${at}`),
  })
}

const publishing = (text, groups = 1) =>
  filler({
    prepare: times(groups, (at) => createGroup(`g${at}`, { topics: ['t'], maxPending: 1_000_000 })),
    make: () => ({ type: 'publish', topic: 't', body: { text } }),
    last: times(groups, (at) => deleteGroup(`g${at}`)),
  })

/** The first participant sends, and the others never acknowledge. */
const sending = (receivers, window) =>
  filler({
    prepare: [
      create('s', { protocol: 'p', channels: { c: { window } } }),
      ...times(receivers + 1, (at) => ({ type: 'enroll', session: 's', name: `p${at}` })),
    ],
    make: () => ({ type: 'send', enroll: 1, channel: 'c', body: { text: '"hello"' } }),
    last: [closeSession('s')],
  })

const enrolling = (protocol, nameOf) =>
  filler({
    prepare: [create('s', { protocol: 'p', ...protocol })],
    make: (at) => ({ type: 'enroll', session: 's', name: nameOf(at) }),
    last: [closeSession('s')],
  })

const PLACES = tableOf(200, 'p', () => 1)
const SIMPLE = { places: { free: 1 }, actions: { take: { hold: 'free' } } }
const SIMPLE_DEFINITION = definitionOf({ protocol: 'p', ...SIMPLE })
const ORDERED = { inputOf: (at) => JSON.stringify({ key: `tenant-${at}`, rank: at }) }
const GUARD = `${times(40, (at) => `tokens.p${at}`).join('+')}>1`

/** Each fills the cluster through a caller, and resolves to the refusal and to a function that drains it through another. */
export const FILLERS = {
  'held locks': filler({ make: (at) => request([lock(`lock-${at}`)]) }),
  'locks with long names': filler({ make: (at) => request([lock(wide(at))], { label: wide(at) }) }),
  'semaphores of many sizes': filler({ make: (at) => request([semaphore(`s${at}`, at + 1)]) }),
  'owned grants': filler({
    make: (at) => request([lock(`l${at}`)], { owner: `owner-${at}` }),
    undo: (at) => closeSession(`lock/l${at}`),
  }),
  'parked grants': filler({
    prepare: [create('s', { protocol: 'p', actions: { go: { onAbort: 'park' } } })],
    make: () => request([{ session: 's', action: 'go' }]),
    last: [closeSession('s')],
  }),
  'waiters for one lock': filler({ make: () => request([lock('l')]) }),
  'waiters for a lock each': filler({ make: (at) => request([lock(`l${at >> 1}`)]) }),
  'waiters with long labels': filler({ make: (at) => request([lock('l')], { label: wide(at) }) }),
  'waiters with a fair key each': filler({
    make: (at) => request([lock('l')], { fair: { key: `k${at}`, weight: 1 } }),
  }),
  'compound waiters': filler({ make: (at) => request([lock('l'), ...times(15, (part) => lock(`l${at}-${part}`))]) }),
  sessions: filler({
    make: (at) => ({ type: 'create', session: `s${at}`, definition: SIMPLE_DEFINITION }),
    undo: (at) => closeSession(`s${at}`),
  }),
  'small protocols': protocolsOf(SIMPLE),
  'protocols with many actions': protocolsOf({ actions: tableOf(1000, 'a', () => ({})) }),
  'protocols with many arcs': protocolsOf({
    places: PLACES,
    actions: tableOf(10, 'a', () => ({ hold: Object.keys(PLACES) })),
  }),
  'protocols with guards': protocolsOf({ places: PLACES, actions: tableOf(10, 'a', () => ({ when: GUARD })) }),
  'protocols with dense guards': protocolsOf({
    actions: tableOf(10, 'a', () => ({ when: times(20, () => `${times(15, () => 1).join('+')}>1`).join('||') })),
  }),
  'recipes with a set limit': filler({
    make: (at) => ({ type: 'set', session: `semaphore/s${at}`, params: { permits: at + 2 } }),
    undo: (at) => closeSession(`semaphore/s${at}`),
  }),
  participants: enrolling({}, (at) => `participant-${at}`),
  'participants with many channels': enrolling({ channels: tableOf(50, 'c', () => ({})) }, wide),
  'small messages': publishing('"hello"'),
  'two-byte messages': publishing('ж'.repeat(20_000)),
  'messages for many groups': publishing('"hello"', 50),
  'messages for many receivers': sending(200, 1_000_000),
  'messages that wait for room': sending(1, 1),
  uploads: filler({ make: () => ({ type: 'part', index: 0, text: 'x'.repeat(2000) }) }),
  groups: groupsOf({ primaries: 16 }),
  'groups with long filters': groupsOf({ topics: times(8, (at) => `f${at}${'.a'.repeat(100)}`) }),
  instances: filler({
    prepare: times(40, (at) => createGroup(`g${at}`)),
    make: (at) => ({ type: 'join', group: `g${at % 40}`, name: wide(at), site: 'main' }),
    last: times(40, (at) => deleteGroup(`g${at}`)),
  }),
  workers: filler({
    make: (at) =>
      work(
        `worker-${at}`,
        times(20, (task) => `task-${at}-${task}`),
      ),
  }),
  'workflows of 250 tasks': workflowsOf(chainOf(250)),
  'workflows with conditions': workflowsOf(chainOf(10, { when: 'input.a > 1 && input.b < 2', uses: { lock: 'l' } })),
  'runs of one task': runsOf({ t: {} }),
  'runs of 50 tasks in a row': runsOf(chainOf(50)),
  'sleeping runs': runsOf({ t: { sleep: '30d' } }),
  'runs of 50 tasks that sleep until a time': runsOf({
    ...tableOf(49, 't', () => ({ after: 'rest' })),
    rest: { sleep: { until: '2999-01-01T00:00Z' } },
  }),
  'runs of 50 tasks at once': runsOf(tableOf(50, 't', () => ({}))),
  'runs that wait for people': runsOf(tableOf(5, 't', () => ({ user: 'clerk' }))),
  'runs with large inputs': runsOf({ t: {} }, { input: JSON.stringify('ж'.repeat(20_000)) }),
  'runs that wait for locks': runsOf(
    { t: { uses: { lock: 'l' } } },
    { prepare: [request([lock('l')]), work('worker', ['t'])] },
  ),
  'runs with a fair key each': runsOf(
    tableOf(20, 't', () => ({ fair: { cel: 'input.key' } })),
    ORDERED,
  ),
  'runs with a priority each': runsOf(
    tableOf(20, 't', () => ({ priority: { cel: 'input.rank' } })),
    ORDERED,
  ),
  'runs that wait for signals': runsOf(tableOf(5, 't', () => ({ waitFor: 'go', timeout: '1d' }))),
  'runs that repeat': runsOf(tableOf(5, 't', (at) => ({ until: `output.t${at}.ok`, every: 0, timeout: '1d' }))),
  'runs that hold a lock each': runsOf({ t: {} }, { ...ORDERED, uses: { lock: { cel: 'input.key' } } }),
  schedules: filler({
    prepare: [deploy('w', { t: {} })],
    make: (at) => ({ type: 'create-schedule', name: `schedule-${at}`, workflow: 'w', input: '{}', cron: '30 2 * * *' }),
    undo: (at) => ({ type: 'delete-schedule', name: `schedule-${at}` }),
    last: [{ type: 'retire', workflow: 'w' }],
  }),
  quotas: filler({
    make: (at) => ({ type: 'set-quota', pattern: `rate/${wide(at).slice(1)}*`, quota: { limit: 5, per: 1000 } }),
    undo: (at) => ({ type: 'unset-quota', pattern: `rate/${wide(at).slice(1)}*` }),
  }),
  'runs whose tasks were skipped': runsOf(chainOf(50, { when: '"x" in input' })),
  tokens: filler({
    make: (at) => ({
      type: 'create-token',
      name: 'many',
      digest: String(at).padStart(16, '0').padEnd(64, '0'),
      scope: { kind: 'client', prefixes: times(8, wide) },
    }),
    last: [{ type: 'revoke-token', nameOrId: 'many' }],
  }),
}
