// Single commands and timeouts that affect any number of records. Each scene builds `size` of them on a crowd's machine,
// and returns the step that sets the work off, and a check of the state once that work has been done.
import assert from 'node:assert/strict'
import { prepareGroup } from '#src/spec/group.js'
import { barrier, lock, rwLock, semaphore } from './machine-driver.js'
import { request, times } from './waiter-load.js'

const counts = ({ machine }, expected) =>
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, machine.counts[key]])), expected)
const storedMessages = ({ machine }) => machine.messaging.broker.messages.size
const publish = () => ({ type: 'publish', topic: 't', body: { text: '1' } })
const SLOTS = { params: { slots: 0 }, places: { slots: 'slots' }, actions: { use: { hold: 'slots' } } }
const USE = { session: 's', action: 'use' }

function createGroup(crowd, maxPending, update) {
  const settings = prepareGroup({ text: JSON.stringify({ group: 'g', topics: ['t'], maxPending }) })
  crowd.do({ type: 'create-group', settings, update })
}

/** A client with `size` requests. */
function askAll(crowd, size, targetsAt, client = crowd.client()) {
  crowd.doAll(client, size, (at) => request(targetsAt(at)))
  return client
}

function fillChannel(crowd, size) {
  crowd.create('s', { channels: { c: { window: 1_000_000 } } })
  const [sender, receiver] = ['sender', 'receiver'].map(
    (name) => crowd.do({ type: 'enroll', session: 's', name }).client,
  )
  crowd.doAll(sender, size, () => ({ type: 'send', enroll: 0, channel: 'c', body: { text: '1' } }))
  return receiver
}

export const LARGE_STEPS = {
  'a client dies with its locks, each with a waiter'(crowd, size) {
    askAll(crowd, size, (at) => [lock(`l${at}`)], crowd.client(1000))
    askAll(crowd, size, (at) => [lock(`l${at}`)])
    return { step: () => crowd.elapse(1000), check: () => counts(crowd, { waiters: 0, sessions: size, leases: 1 }) }
  },
  'a client closes with its waits'(crowd, size) {
    crowd.ask([semaphore('s', size, size)])
    const client = askAll(crowd, size, (at) => [semaphore('s', size, 1 + at)])
    return { step: () => crowd.close(client), check: () => counts(crowd, { waiters: 0, leases: 1 }) }
  },
  'all leases run out together'(crowd, size) {
    crowd.do({ type: 'set-limits', limits: { leases: 2 * size } })
    times(size, (at) => crowd.ask([lock(`l${at >> 1}`)], crowd.client(1000)))
    return { step: () => crowd.elapse(1000), check: () => counts(crowd, { waiters: 0, sessions: 0, leases: 1 }) }
  },
  'a session closes with its waiters'(crowd, size) {
    crowd.create('s', SLOTS)
    askAll(crowd, size, () => [USE])
    const step = () => crowd.do({ type: 'close-session', session: 's' })
    return { step, check: () => counts(crowd, { waiters: 0, sessions: 0 }) }
  },
  'a session closes with its holders, who never confirm'(crowd, size) {
    crowd.create('s', { ...SLOTS, params: { slots: size } })
    const client = askAll(crowd, size, () => [USE], crowd.client(5000))
    const step = () => {
      crowd.do({ type: 'close-session', session: 's' })
      crowd.drain()
      crowd.elapse(5000)
    }
    return { step, check: () => (assert.equal(new Set(client.recalled).size, size), counts(crowd, { sessions: 0 })) }
  },
  'a session closes with its participants'(crowd, size) {
    crowd.create('s', SLOTS)
    const client = crowd.client()
    crowd.doAll(client, size, (at) => ({ type: 'enroll', session: 's', name: `p${at}` }))
    const step = () => crowd.do({ type: 'close-session', session: 's' })
    return { step, check: () => (assert.equal(new Set(client.recalled).size, size), counts(crowd, { sessions: 0 })) }
  },
  'a participant leaves with its grants and waits'(crowd, size) {
    crowd.create('s', { ...SLOTS, params: { slots: size / 2 } })
    const { client } = crowd.do({ type: 'enroll', session: 's', name: 'p' })
    const participant = { name: 'p', enroll: 0 }
    askAll(crowd, size, () => [{ ...USE, participant }], client)
    const step = () => crowd.do({ type: 'leave', session: 's', ...participant }, client)
    return { step, check: () => assert.deepEqual(crowd.machine.views.describe('s').marking, { slots: size / 2 }) }
  },
  'a writer ends, and all readers start'(crowd, size) {
    const writer = crowd.ask([rwLock('r', 'write')])
    askAll(crowd, size, (at) => [rwLock('r', 'read'), lock(`l${at}`)])
    return { step: () => crowd.end(writer), check: () => counts(crowd, { waiters: 0, lastFence: size + 1 }) }
  },
  'an operator raises a limit, and all waiters start'(crowd, size) {
    crowd.create('s', SLOTS)
    askAll(crowd, size, () => [USE])
    const step = () => crowd.do({ type: 'set', session: 's', params: { slots: size } })
    return { step, check: () => counts(crowd, { waiters: 0, lastFence: size }) }
  },
  'a barrier opens'(crowd, size) {
    askAll(crowd, size - 1, () => [barrier('b', size)])
    return { step: () => crowd.ask([barrier('b', size)]), check: () => counts(crowd, { waiters: 0, lastFence: size }) }
  },
  'one waiter preempts all holders'(crowd, size) {
    const actions = { use: { hold: 'slots' }, urgent: { hold: { slots: size }, preempts: 'use' } }
    crowd.create('s', { places: { slots: size }, actions })
    const client = askAll(crowd, size, () => [USE])
    const step = () => crowd.ask([{ session: 's', action: 'urgent' }])
    return { step, check: () => assert.equal(new Set(client.recalled).size, size) }
  },
  'a group is deleted with its backlog and waiting publishers'(crowd, size) {
    createGroup(crowd, size / 2)
    crowd.doAll(crowd.client(), size, publish)
    const step = () => {
      crowd.do({ type: 'delete-group', group: 'g', force: true })
      // The name is free at once, and the new group gets none of the old messages.
      createGroup(crowd, size)
      crowd.do(publish())
    }
    const check = () =>
      assert.deepEqual([storedMessages(crowd), crowd.machine.messaging.groups.find('g').pending], [1, 1])
    return { step, check }
  },
  'a group gets room for all waiting publishers'(crowd, size) {
    createGroup(crowd, 1)
    crowd.doAll(crowd.client(), size, publish)
    const check = () => assert.equal(crowd.machine.messaging.groups.find('g').pending, size)
    return { step: () => createGroup(crowd, size, true), check }
  },
  'a receiver acknowledges a whole window'(crowd, size) {
    const receiver = fillChannel(crowd, size)
    const inbox = { seq: 0, channel: 'c' }
    const step = () => {
      crowd.do({ type: 'ack', inbox, through: Number.MAX_SAFE_INTEGER }, receiver)
      assert.equal(crowd.machine.messaging.next(receiver.lease, inbox, 0), undefined)
    }
    return { step, check: () => assert.equal(storedMessages(crowd), 0) }
  },
  'a receiver dies with a full inbox'(crowd, size) {
    const receiver = fillChannel(crowd, size)
    return { step: () => crowd.close(receiver), check: () => assert.equal(storedMessages(crowd), 0) }
  },
}
