import t from 'tap'
import { committedOf, dataOf, membersOf, RaftGroup, TIMEOUT } from '../support/raft-group.js'

const appendsTo = (id) => (packet) => packet.to === id && packet.message.entries?.length > 0

t.test('an entry of an earlier term is not committed by being on a majority', async (t) => {
  const group = new RaftGroup({ size: 5, maxAppendBytes: 1 })
  group.elect(1)
  let heal = group.split(1, 2)
  group.propose(1, 'old')
  const isolateRival = group.drop(({ from, message }) => from === 5 && message.type === 'append')
  group.elect(5)
  group.crash(5)
  isolateRival()
  heal()

  heal = group.drop(({ to, message }) => to === 4 || message.entries?.some(({ term }) => term > 1))
  group.stand(1)
  const leader = group.elect(1)
  t.same(
    [1, 2, 3].map((id) => group.stored(id).entries[1].data),
    ['old', 'old', 'old'],
  )
  t.same(committedOf(leader), [])
  t.match(leader.log.last, { term: leader.term, data: /^$/ }, 'it has appended a no-op')

  group.crash(1)
  heal()
  group.restart(5)
  group.stand(5)
  group.elect(5)
  group.propose(5, 'new')
  for (const id of [2, 3, 4]) t.same(committedOf(group.node(id)), ['new'])
})

t.test('a late, shorter append cuts nothing, and commits only what it has verified', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.crash(3)
  group.propose(1, 'a')
  const late = group.sent.findLast(appendsTo(2))
  group.propose(1, 'b', 'c')

  group.restart(2)
  group.drop(() => true)
  group.inject([{ ...late, message: { ...late.message, commit: 4 } }])
  t.same(committedOf(group.node(2)), ['a'])
  group.restart(2)
  t.same(dataOf(group.node(2)), ['a', 'b', 'c'])
})

t.test('a conflicting tail is replaced in one write, so a crash at any write loses no committed entry', async (t) => {
  const outcomes = []
  for (const writes of [0, 1, 2, 3]) {
    const group = new RaftGroup()
    group.elect(1)
    group.propose(1, 'kept')
    const heal = group.split(1)
    group.propose(1, 'doomed', 'doomed too', 'and this')
    group.elect(2)
    group.propose(2, 'new')
    group.allowWrites(1, writes)
    heal()
    group.elapse(TIMEOUT / 2)
    group.restart(1)
    outcomes.push(dataOf(group.node(1)).join())
    group.until(() => committedOf(group.node(1)).join() === 'kept,new')
  }
  t.same([...new Set(outcomes)], ['kept,doomed,doomed too,and this', 'kept,new'])
})

t.test('an entry counts for a node, the leader too, only once that node has synced it', async (t) => {
  for (const slow of [1, 2]) {
    const group = new RaftGroup()
    const leader = group.elect(1)
    group.crash(3)
    group.allowWrites(slow, 0)
    group.propose(1, 'a')
    group.elapse(TIMEOUT / 2)
    t.same(committedOf(leader), [])
    group.allowWrites(slow, 1)
    t.same(committedOf(leader), ['a'])
  }
})

t.test('a write that completes two leaders late vouches for nothing that has been replaced', async (t) => {
  const group = new RaftGroup({ size: 5 })
  group.elect(1)
  group.allowWrites(2, 0)
  let heal = group.split(1, 2)
  group.propose(1, 'first')
  heal()

  heal = group.drop(({ from, to, message }) => from === 3 && to !== 2 && message.type === 'append')
  group.elect(3)
  group.crash(3)
  heal()
  t.equal(group.node(2).log.termAt(2), 2)

  const entries = group.elect(1).log.slice(2, Infinity)
  group.inject([
    { from: 1, to: 2, message: { type: 'append', term: 3, prevIndex: 1, prevTerm: 1, entries, commit: 1 } },
  ])
  const slow = group.node(2)
  t.same([slow.term, slow.log.termAt(2), slow.log.last.index], [3, 1, 3], 'the first entry is back at its index')

  const sentBefore = group.sent.length
  group.allowWrites(2, 1)
  t.equal(slow.log.stable, 1)
  t.same(
    group.sent.slice(sentBefore).filter(({ from }) => from === 2),
    [],
  )
  group.allowWrites(2, 1)
  t.match(group.stored(2), { hardState: { term: 3 }, entries: [{ term: 1 }, { term: 1 }, { term: 3 }] })
  t.equal(slow.log.stable, 3)
})

t.test('a leader that is cut off refuses proposals past its backlog', async (t) => {
  const group = new RaftGroup({ maxBacklogBytes: 10_000 })
  const leader = group.elect(1)
  const heal = group.split(1)
  const outcomes = Array.from({ length: 100 }, () => leader.propose('x'.repeat(1000)))
  t.same(outcomes, [...Array(10).fill('accepted'), ...Array(90).fill('backlog')])
  group.settle()
  heal()
  group.elapse(TIMEOUT / 2)
  t.equal(leader.propose('more'), 'accepted')
})

t.test('appends are pipelined up to the window, and a heartbeat restarts them when all are lost', async (t) => {
  const group = new RaftGroup({ maxAppendsInFlight: 4 })
  group.elect(1)
  const heal = group.drop(({ to }) => to === 2)
  for (const data of 'abcdefgh') group.propose(1, data)
  t.equal(heal().filter(appendsTo(2)).length, 4)
  group.elapse(TIMEOUT / 3)
  t.equal(committedOf(group.node(2)).join(''), 'abcdefgh')
})

t.test('the proposals of one turn travel in one append', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.sent.length = 0
  group.propose(1, 'a', 'b', 'c')
  t.same(
    group.sent.filter(appendsTo(2)).map(({ message }) => message.entries.length),
    [3],
  )
})

t.test('a snapshot at or below the commit index is ignored, and one that matches keeps the log', async (t) => {
  const group = new RaftGroup()
  const leader = group.elect(1)
  group.propose(1, 'a')
  group.drop(({ message }) => message.type === 'ack')
  group.propose(1, 'b', 'c')
  const follower = group.node(2)

  t.notOk(follower.restore(1, 1, leader.log.snapshotMetaAt(1)))
  t.same(committedOf(follower), ['a'])
  t.notOk(follower.restore(1, 1, leader.log.snapshotMetaAt(3)))
  t.same(committedOf(follower), ['a', 'b'])
  t.same(dataOf(follower), ['a', 'b', 'c'])
})

t.test('a snapshot brings its membership, and a late append from below it is no conflict', async (t) => {
  const group = new RaftGroup({ size: 4, voters: [1, 2, 3] })
  const leader = group.elect(1)
  const heal = group.split(3)
  group.propose(1, 'a')
  const older = leader.log.snapshotMetaAt(leader.log.commit)
  leader.changeMembership(membersOf([1, 2, 3, 4]), [1, 2, 3, 4])
  group.propose(1, 'b')
  const snapshot = leader.log.snapshotMetaAt(leader.log.commit)
  const missed = heal()

  const follower = group.node(3)
  t.notOk(follower.restore(1, 0, snapshot), 'a deposed leader is not heard')
  t.ok(follower.restore(1, 1, snapshot))
  t.notOk(follower.restore(1, 1, snapshot), 'twice')
  t.notOk(follower.restore(1, 1, older), 'out of order')
  t.same(follower.log.membership.voters, [1, 2, 3, 4])

  group.sent.length = 0
  group.inject(missed)
  t.notOk(group.sent.some(({ message }) => message.type === 'reject'))
  group.propose(1, 'c')
  t.same(committedOf(follower), ['c'])
})

t.test("a read after an election waits for an entry of the new leader's term", async (t) => {
  const group = new RaftGroup()
  const first = group.elect(1)
  const hideCommit = group.drop(({ message }) => message.commit === 2)
  group.propose(1, 'confirmed')
  t.same(committedOf(first), ['confirmed'])
  group.crash(1)
  hideCommit()

  const deliverNoOp = group.drop(appendsTo(3))
  const leader = group.elect(2)
  leader.read('r')
  group.elapse(TIMEOUT / 2)
  t.same(committedOf(leader), [])
  t.same(group.reads(2), [])

  deliverNoOp()
  group.elapse(TIMEOUT / 3)
  t.same(group.reads(2), [{ id: 'r', index: 3 }])
})

t.test('replies to an earlier round do not confirm a repeated read at a deposed leader', async (t) => {
  const group = new RaftGroup()
  const deposed = group.elect(1)
  const releaseReplies = group.drop(({ to }) => to === 1)
  deposed.read('r')
  group.settle()
  const delayed = releaseReplies()

  group.split(1)
  group.elect(2)
  group.propose(2, 'newer')
  deposed.read('r')
  group.settle()
  group.inject(delayed)
  t.equal(deposed.role, 'leader')
  t.equal(group.reads(1).length, 1, 'only the read that began before the round')
  group.inject(delayed)
  t.equal(group.reads(1).length, 1)
})

t.test("a follower's read gets the leader's commit index", async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.drop(appendsTo(3))
  group.propose(1, 'a')
  group.node(3).read('r')
  group.settle()
  t.same(group.reads(3), [{ id: 'r', index: 2 }])
})

t.test('log time goes on from the last entry, through a change of leader and a restart', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.elapse(1000)
  group.propose(1, 'a')
  group.elapse(200)
  t.equal(group.elect(2).log.last.stamp, 1200)

  for (const id of [1, 2, 3]) group.crash(id)
  group.elapse(60_000)
  for (const id of [1, 2, 3]) group.restart(id)
  t.equal(group.elect(3).log.last.stamp, 1200)
})

t.test('a follower acknowledges nothing in a term that it has not synced', async (t) => {
  const group = new RaftGroup()
  group.allowWrites(3, 0)
  group.elect(1)
  group.elapse(TIMEOUT)
  const acks = () => group.sent.filter(({ from, message }) => from === 3 && message.type === 'ack')
  t.same(acks(), [])
  group.allowWrites(3, Infinity)
  t.not(acks().length, 0)
})

t.test('entries that a snapshot replaces no longer count as synced', async (t) => {
  const group = new RaftGroup()
  const { log } = group.elect(1)
  group.split(1)
  group.propose(1, 'a', 'b', 'c', 'd')
  group.allowWrites(1, 0)
  const { commit, membership } = log
  t.ok(group.node(1).restore(2, 5, { index: commit + 2, term: 5, stamp: 0, membership }))
  t.equal(log.stable, commit)
})
