// One valid example of each message, query and operation that a client can send.
import { JOBS } from './jobs.js'
import { definitionOf } from './machine-driver.js'
import { helloOf } from './raw-client.js'

const session = 'jobs'
const participant = { name: 'worker', enroll: 1 }
const member = { id: 90, name: 'n90', key: 'k', peer: '127.0.0.1:1', endpoint: '127.0.0.1:2' }
const request = (targets, options) => ({ type: 'request', targets, mode: 'wait', ...options })

export const OPERATIONS = [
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
  { type: 'cancel', request: 6 },
  { type: 'resolve', session, fence: 2, as: 'rollback' },
  { type: 'set', session, params: { slots: 2 } },
  { type: 'retract', session, ...participant },
  { type: 'leave', session, ...participant, dryRun: false },
  { type: 'close-session', session },
  { type: 'create-token', name: 't', digest: 'a'.repeat(64), scope: { kind: 'client', prefixes: ['j'], roles: ['r'] } },
  { type: 'revoke-token', nameOrId: 't' },
  { type: 'set-limits', limits: { sessions: 1000, nameLength: null } },
  { type: 'upgrade', version: 1 },
  { type: 'skip' },
]

export const QUERIES = [
  ...['status', 'sessions', 'waits', 'members', 'tokens', 'secret', 'limits'].map((type) => ({ type })),
  { type: 'session', name: session },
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
  { type: 'unwatch', session },
  { type: 'open', ttl: 60_000, tag: 0 },
  { type: 'renew', lease, tag: 0, ack: seq, resync: [1], standby: false },
  { type: 'close', lease },
  ...QUERIES.map((query) => ({ type: 'query', id: 1, query })),
  ...OPERATIONS.map((operation) => batchOf(lease, seq, [operation])),
]
