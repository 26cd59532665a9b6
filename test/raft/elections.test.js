import t from 'tap'
import { committedOf, RaftGroup, TIMEOUT } from '../support/raft-group.js'

const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8]

t.test('a follower that was cut off for many timeouts returns without unseating the leader', async (t) => {
  const group = new RaftGroup()
  const leader = group.elect(1)
  const heal = group.split(3)
  group.elapse(20 * TIMEOUT)
  t.ok(heal().filter(({ message }) => message.ballot === 'pre').length > 10, 'it kept asking')
  t.same(group.stored(3).hardState, { term: 1, vote: 1 })

  group.elapse(4 * TIMEOUT)
  t.match(leader, { role: 'leader', term: 1 })
  t.equal(group.node(3).leader, 1)
})

t.test('a granted pre-vote changes no term and no vote', async (t) => {
  const group = new RaftGroup()
  const replies = group.drop(() => true)
  group.inject([{ from: 1, to: 2, message: { type: 'vote', ballot: 'pre', term: 9, lastIndex: 0, lastTerm: 0 } }])
  t.match(replies(), [{ to: 1, message: { type: 'vote-reply', granted: true } }])
  t.equal(group.node(2).term, 0)
  t.strictSame(group.stored(2).hardState, { term: 0, vote: null })
})

t.test('a node with a higher term and a shorter log rejoins, and never leads', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  const heal = group.split(3)
  for (let attempt = 0; attempt < 5; attempt++) group.stand(3)
  group.propose(1, 'a')
  t.equal(group.node(3).term, 6)

  heal()
  group.until(() => committedOf(group.node(3)).includes('a'))
  t.not(group.leader.id, 3)
  t.equal(group.node(3).term, group.leader.term)
})

t.test('a stale pre-vote is refused with the newer term', async (t) => {
  const group = new RaftGroup()
  const heal = group.split(3)
  group.elect(1)
  group.elect(2)
  group.crash(1)
  group.elapse(3 * TIMEOUT)
  heal()
  const mute = group.drop(({ from, message }) => from === 2 && message.type === 'vote')
  group.until(() => group.node(3).term === 2)
  mute()
  group.until(() => group.leader?.id === 2)
  t.equal(group.leader.term, 3)
})

const PARTIAL_FAULTS = {
  'a leader that sends but cannot hear': ({ to }) => to === 1,
  'a leader that hears but cannot send': ({ from }) => from === 1,
  'one cut link between the leader and a follower': ({ from, to }) => from * to === 3,
}
for (const [fault, drops] of Object.entries(PARTIAL_FAULTS)) {
  t.test(`with ${fault}, the connected majority commits and then keeps its leader`, async (t) => {
    for (const seed of SEEDS) {
      const group = new RaftGroup({ seed })
      group.elect(1)
      group.drop(drops)
      group.elapse(6 * TIMEOUT)
      const { id, term } = group.leader
      group.propose(id, 'a')
      t.same(committedOf(group.node(2)), ['a'])
      group.elapse(20 * TIMEOUT)
      t.match(group.leader, { id, term })
    }
  })
}

t.test('a leader without a majority steps down within two timeouts', async (t) => {
  const group = new RaftGroup()
  const leader = group.elect(1)
  group.split(1)
  group.elapse(2 * TIMEOUT + 5)
  t.equal(leader.propose('a'), 'not-leader')
})

t.test('a closed link to a dead leader elects another at once, and to a live one changes nothing', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.node(2).linkClosed(1)
  group.elapse(2 * TIMEOUT)
  t.match(group.leader, { id: 1, term: 1 })

  group.crash(1)
  for (const id of [2, 3]) group.node(id).linkClosed(1)
  group.settle()
  t.match(group.leader, { id: 2, term: 2 })
})

t.test('the follower with the longer log wins a fast election though it ranks second', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.drop(({ from, to }) => from === 1 && to === 2)
  group.propose(1, 'a')
  group.crash(1)
  for (const id of [2, 3]) group.node(id).linkClosed(1)
  group.until(() => group.leader, 20)
  t.equal(group.leader.id, 3)
  t.same(committedOf(group.node(2)), ['a'])
})

t.test('a vote leaves the node only once it is synced, and a restart remembers it', async (t) => {
  const group = new RaftGroup()
  group.crash(3)
  group.allowWrites(2, 0)
  t.equal(group.stand(1).role, 'candidate')
  group.allowWrites(2, 1)
  t.equal(group.node(1).role, 'leader')

  group.crash(1)
  group.restart(2)
  group.restart(3)
  t.match(group.stand(3), { role: 'candidate', term: 1 })
})

t.test("a candidate's own vote counts only once it is synced", async (t) => {
  const group = new RaftGroup({ size: 1 })
  group.allowWrites(1, 0)
  t.equal(group.node(1).role, 'candidate')
  group.allowWrites(1, Infinity)
  t.equal(group.node(1).role, 'leader')
})

t.test('a leader whose disk hangs gives way, and does not stand again', async (t) => {
  const group = new RaftGroup()
  group.elect(1)
  group.allowWrites(1, 0)
  group.propose(1, 'a')
  group.until(() => group.leader && group.leader.id !== 1, 15 * TIMEOUT)
  t.same(committedOf(group.leader), ['a'])
})

t.test('a hand-over pauses proposals and waits for its target to catch up', async (t) => {
  const group = new RaftGroup()
  const leader = group.elect(1)
  const heal = group.drop(({ to, message }) => to === 2 && message.entries?.length > 0)
  group.propose(1, 'a', 'b')
  t.ok(leader.transferLeadership(2))
  group.elapse(TIMEOUT / 3)
  t.equal(leader.propose('c'), 'transferring')
  t.notOk(group.sent.some(({ message }) => message.type === 'timeout-now'))

  heal()
  group.until(() => group.leader.id === 2, TIMEOUT / 2)
  t.same(committedOf(group.leader), ['a', 'b'])
})

t.test('a hand-over whose target dies ends after one election timeout', async (t) => {
  const group = new RaftGroup()
  const leader = group.elect(1)
  leader.propose('a')
  t.ok(leader.transferLeadership(2))
  group.crash(2)
  group.elapse(TIMEOUT - 5)
  t.equal(leader.propose('b'), 'transferring')
  group.elapse(5)
  group.propose(1, 'b')
  t.same(committedOf(group.node(3)), ['a', 'b'])
  t.notOk(leader.transferLeadership(2), 'a silent node is no target')
})
