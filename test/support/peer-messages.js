import { malformations } from './mutation.js'

export const append = (...texts) => ({
  type: 'append',
  term: 1,
  prevIndex: 7,
  prevTerm: 1,
  entries: texts.map((data, at) => ({ index: 8 + at, term: 1, stamp: 5, data })),
  commit: 7,
})

const place = { id: 9, name: 'n9', key: 'k', peer: '127.0.0.1:1', endpoint: '127.0.0.1:2' }
const members = [{ ...place, introductions: ['link'], leaving: true }]
const membership = { members, voters: [9], outgoing: [9], revision: 2, lastId: 9 }
const position = { index: 8, term: 99, stamp: 5 }
const petition = (change) => ({ type: 'petition', id: 'p', change, token: 't' })

/** Every kind, with every field. Their term is high, so that one which got through to Raft would show. */
export const PEER_MESSAGES = [
  { ...append(), term: 99, entries: [{ ...position, data: '[]', membership }], round: 4, mayBlock: true },
  { type: 'ack', term: 99, index: 7, round: 4, unattended: true, mark: { incarnation: 3, writes: 5 } },
  { type: 'reject', term: 99, prevIndex: 7, hintIndex: 6, hintTerm: 1, round: 4 },
  { type: 'vote', term: 99, ballot: 'transfer', lastIndex: 7, lastTerm: 1 },
  { type: 'vote-reply', term: 99, pre: false, granted: false },
  { type: 'timeout-now', term: 99 },
  { type: 'read', term: 99, id: 'r' },
  { type: 'read-reply', term: 99, id: 'r', index: 7 },
  {
    type: 'snapshot-chunk',
    term: 99,
    transfer: 1,
    number: 0,
    checkpoint: { ...position, membership, hash: 'h' },
    records: [['key', 'value']],
  },
  { type: 'snapshot-ack', term: 99, transfer: 1, number: 0 },
  { type: 'forward', commands: ['{}'] },
  petition({ type: 'add', member: place, replaces: 8 }),
  petition({ type: 'remove', member: 9 }),
  petition({ type: 'transfer', from: 8, to: 9 }),
  { type: 'petition-refusal', id: 'p', error: { code: 'FORBIDDEN', message: 'no' } },
  { type: 'digest', index: 7, hash: 'h' },
  { type: 'note', text: '{}' },
]

const [APPEND, ...OTHERS] = PEER_MESSAGES
const DATA = APPEND.entries[0].data
const APPEND_AS_SENT = { ...APPEND, entries: [{ ...APPEND.entries[0], data: DATA.length }] }
const frameOf = (message, data = '') => `${JSON.stringify([message])}\n${data}`

/** The text of each frame that no member may send, by what is wrong with it. */
export const MALFORMED_FRAMES = [
  ...malformations(APPEND_AS_SENT).map(([what, message]) => [what, frameOf(message, DATA)]),
  ...OTHERS.flatMap(malformations).map(([what, message]) => [what, frameOf(message)]),
  ['data cut short', frameOf(APPEND_AS_SENT, DATA.slice(1))],
  ['data left over', frameOf(APPEND_AS_SENT, `${DATA}x`)],
  ['a gap before the entries', frameOf({ ...APPEND_AS_SENT, prevIndex: 3 }, DATA)],
  ['a record of three parts', frameOf({ ...OTHERS.find(({ records }) => records), records: [['a', 'b', 'c']] })],
  ['a bad message after a good one', `${JSON.stringify([OTHERS[0], {}])}\n`],
  ['no list', `${JSON.stringify(OTHERS[0])}\n`],
  ['no newline', '[]'],
  ['no JSON', '[{"type":\n'],
  ['deep nesting', `${'['.repeat(100_000)}${']'.repeat(100_000)}\n`],
]
