// One valid example of each message, query and operation that a client can send.
import { prepareGroup } from '#src/spec/group.js'
import { JOBS } from './jobs.js'
import { definitionOf } from './machine-driver.js'
import { helloOf } from './raw-client.js'

const session = 'jobs'
const participant = { name: 'worker', enroll: 1 }
const member = { id: 90, name: 'n90', key: 'k', peer: '127.0.0.1:1', endpoint: '127.0.0.1:2' }
const request = (targets, options) => ({ type: 'request', targets, mode: 'wait', ...options })

const [group, channel, body] = ['g', 'c', { text: '1' }]
const settings = prepareGroup({ text: 'group: g\ntopics: [t.>]\nmaxPending: 1\nprefetch: 2' })
const TALK = definitionOf({ protocol: 'talk', channels: { c: { window: 1 } } })

/** `first` is the number that the first of them has in the list of all. */
const mailFrom = (first) => [
  { type: 'create', session: 'talk', definition: TALK },
  { type: 'enroll', session: 'talk', name: 'talker' },
  { type: 'create-group', settings, update: true },
  { type: 'join', group, name: 'i', site: 'dr', initial: '0', pipelined: true },
  { type: 'listen', enroll: first + 1, channel, on: true, seen: 0 },
  { type: 'send', enroll: first + 1, channel, to: ['talker'], echo: true, sentAt: 1, body },
  { type: 'send', enroll: first + 1, channel, echo: true, body: { text: '', bytes: true, upload: 1 }, atOnce: true },
  { type: 'set-channel', session: 'talk', channel, qualities: { deliver: 'one', window: null } },
  { type: 'part', index: 0, text: 'x' },
  { type: 'drop-upload', upload: 1 },
  { type: 'publish', topic: 't.x', body },
  { type: 'withdraw', request: first + 10 },
  { type: 'ack', inbox: { seq: first + 3 }, through: 2 ** 40 },
  { type: 'commit', join: first + 3, fence: 9, state: '1', emit: [{ topic: 't.y', body }] },
  { type: 'fail', join: first + 3, fence: 9, cause: 'no', stepDown: true },
  { type: 'quit', join: first + 3 },
  { type: 'unpark', group, as: 'resend', most: 5 },
  { type: 'delete-group', group, force: true },
]

const FLOW = { workflow: 'w', tasks: { a: { transactional: true, writes: 'd' }, b: { user: 'clerk' } } }
const speaker = { identity: 'i'.repeat(16), attempt: [1, 0, 2] }
const item = { run: 'r', task: 'b', by: 'ann' }

const workflowsFrom = (first) => [
  { type: 'deploy', definition: JSON.stringify(FLOW) },
  { type: 'start-run', workflow: 'w', id: 'r', input: '{}' },
  {
    type: 'work',
    identity: speaker.identity,
    name: 'k',
    tasks: ['a'],
    concurrency: 1,
    has: [{ attempt: [1, 0, 2], position: 2 }],
  },
  { type: 'save-progress', ...speaker, progress: '1' },
  { type: 'task-done', ...speaker, output: '1', writes: [{ name: 'd', value: '1' }] },
  { type: 'task-failed', ...speaker, cause: 'no', final: true, progress: '2' },
  { type: 'confirm', ...speaker, cause: 'no' },
  { type: 'claim', ...item },
  { type: 'complete', ...item, output: 'null' },
  { type: 'unclaim', ...item },
  { type: 'reassign', ...item, to: 'bob' },
  { type: 'resolve-incident', incident: 1, as: 'complete', output: '1', by: 'ann' },
  { type: 'resolve-incident', incident: 1, as: 'retry', by: 'ann', cause: 'mended' },
  { type: 'pause-run', id: 'r', by: 'ann', cause: 'no' },
  { type: 'migrate-run', id: 'r', version: 1, by: 'ann' },
  { type: 'resume-run', id: 'r', by: 'ann' },
  { type: 'cancel-run', id: 'r', by: 'ann', cause: 'no' },
  { type: 'signal-run', run: 'r', name: 'go', body: '{}', id: 's' },
  { type: 'restart-run', id: 'r', by: 'ann' },
  { type: 'remove-run', id: 'r' },
  { type: 'remove-runs', workflow: 'w', status: 'done', olderThanMs: 1, after: 0 },
  { type: 'relinquish', position: 2 },
  { type: 'accept-items', worker: first + 2 },
  { type: 'stop-work', worker: first + 2, seen: 0 },
  { type: 'create-schedule', name: 's', workflow: 'w', input: '{}', cron: '0 0 1 1 *', timezone: 'UTC', catchUp: 2 },
  { type: 'pause-schedule', name: 's' },
  { type: 'resume-schedule', name: 's' },
  { type: 'trigger-schedule', name: 's', id: 'by-hand' },
  { type: 'delete-schedule', name: 's' },
  { type: 'retire', workflow: 'w' },
]

const COORDINATION = [
  { type: 'create', session, definition: definitionOf(JOBS) },
  { type: 'enroll', session, name: 'worker' },
  { type: 'enroll', session, name: 'other', role: 'boss' },
  { type: 'lock', name: 'a' },
  request([{ session, action: 'risky' }], { label: 'l', owner: 'o' }),
  request([{ session, action: 'urgent', participant }], { mode: 'try', fire: true }),
  request([
    { recipe: 'semaphore', name: 's', action: 'acquire', params: { permits: 3 }, count: 2 },
    { recipe: 'lock', name: 'b', action: 'lock' },
  ]),
  request([], { adopt: 2, owner: 'o' }),
  { type: 'fire', session, action: 'work' },
  { type: 'end', request: 3, as: 'finish' },
  { type: 'end', request: 4, as: 'abort' },
  { type: 'refresh', request: 6, mode: 'wait' },
  { type: 'cancel', request: 6 },
  { type: 'pause-rate', name: 'api', ms: 1 },
  { type: 'resume-rate', name: 'api' },
  { type: 'resolve', session, fence: 2, as: 'rollback' },
  { type: 'set', session, params: { slots: 2 } },
  { type: 'refuse', reason: 'the change fails its check' },
  { type: 'update-session', session, definition: definitionOf({ ...JOBS, patience: '3s' }) },
  { type: 'retract', session, ...participant },
  { type: 'leave', session, ...participant, dryRun: false },
  { type: 'cancel-waiter', session, id: '1/2' },
  { type: 'set-quota', pattern: 'semaphore/t-*', quota: { permits: 2, maxWaiters: 10 } },
  { type: 'unset-quota', pattern: 'semaphore/t-*' },
  { type: 'close-session', session },
  { type: 'create-token', name: 't', digest: 'a'.repeat(64), scope: { kind: 'client', prefixes: ['j'], roles: ['r'] } },
  { type: 'revoke-token', nameOrId: 't' },
  { type: 'set-limits', limits: { sessions: 1000, nameLength: null } },
  { type: 'upgrade', version: 1 },
  { type: 'skip' },
]

export const OPERATIONS = [mailFrom, workflowsFrom].reduce((all, from) => [...all, ...from(all.length)], COORDINATION)

export const QUERIES = [
  ...['status', 'sessions', 'waits', 'members', 'tokens', 'secret', 'limits', 'groups'].map((type) => ({ type })),
  { type: 'session-update', session, definition: definitionOf(JOBS) },
  { type: 'leader', election: 'e' },
  { type: 'quotas' },
  { type: 'usage', search: 'a', order: 'hold', limit: 5 },
  { type: 'history', session, client: 'c', label: 'l', recordType: 'granted', since: 1, before: '9-0', limit: 5 },
  { type: 'session', name: session },
  { type: 'channels', session },
  { type: 'group', name: group },
  { type: 'parked', group, after: 0 },
  { type: 'parked-body', group, id: 1 },
  { type: 'workflows' },
  { type: 'schedules', workflow: 'w', after: 'a' },
  { type: 'schedule', name: 's' },
  { type: 'next-tick', cron: '30 2 * * MON', timezone: 'Europe/Berlin' },
  { type: 'workflow', name: 'w', version: 1 },
  { type: 'runs', workflow: 'w', status: 'done', before: 9 },
  { type: 'run', id: 'r' },
  { type: 'run-migration', id: 'r', version: 1 },
  { type: 'workflow-migration', workflow: 'w', version: 1, after: 0 },
  { type: 'worklist', role: 'clerk', after: 0 },
  { type: 'items', runId: 'r', task: 'a', after: 0, open: true },
  { type: 'incidents', after: 0 },
  { type: 'backlog', tasks: ['a'] },
  { type: 'page', of: { type: 'waits' }, limit: 2, compact: true },
  { type: 'page', of: { type: 'session', name: session }, section: 'holders', cursor: '[1]', limit: 2 },
  { type: 'prepare-protocol', text: JSON.stringify(JOBS), file: 'jobs.json', params: { slots: 2 }, force: true },
  { type: 'prepare', text: JSON.stringify(JOBS), file: 'jobs.json', params: { slots: 2 }, force: true },
  { type: 'change-members', change: { type: 'add', member, replaces: 80 } },
  { type: 'change-members', change: { type: 'remove', member: 90 } },
  { type: 'change-members', change: { type: 'transfer', from: 80, to: 90 } },
]

export const batchOf = (lease, seq, operations) => ({ type: 'batch', lease, seq, ack: seq, operations })

/** `seq` is the next number of the lease, so its batches would run if the sender owned it. */
export const messagesFor = (lease, seq) => [
  { ...helloOf('fuzzer'), standby: false, token: 'unknown' },
  { type: 'ping' },
  { type: 'watch', session, since: 0 },
  { type: 'watch', session, since: 0, page: 'next' },
  { type: 'unwatch', session },
  { type: 'fetch', lease, inbox: { seq: 1, channel }, after: 0, session },
  { type: 'unfetch', lease, inbox: { seq: 1 } },
  { type: 'cast', lease, enroll: 1, channel, id: 1, part: 0, text: '1' },
  { type: 'follow', subject: 'clerk' },
  { type: 'unfollow', subject: 1 },
  { type: 'open', ttl: 60_000, tag: 0 },
  { type: 'renew', lease, tag: 0, ack: seq, resync: [1], standby: false },
  { type: 'close', lease },
  ...QUERIES.map((query) => ({ type: 'query', id: 1, query })),
  ...OPERATIONS.map((operation) => batchOf(lease, seq, [operation])),
]
