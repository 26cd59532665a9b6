import fc from 'fast-check'
import t from 'tap'
import { quorumValue } from '#src/raft/quorum.js'
import { committedOf, membersOf, RaftGroup, TIMEOUT } from '../support/raft-group.js'

t.test('the quorum value agrees with counting heads', async (t) => {
  const ids = fc.uniqueArray(fc.nat(6), { maxLength: 7 })
  const values = fc.array(fc.nat(5), { minLength: 7, maxLength: 7 })
  const property = fc.property(ids, ids, values, (voters, outgoing, reached) => {
    fc.pre(voters.length > 0)
    const carries = (list, value) =>
      list.length === 0 || 2 * list.filter((id) => reached[id] >= value).length > list.length
    const expected = [5, 4, 3, 2, 1, 0].find((value) => carries(voters, value) && carries(outgoing, value))
    return quorumValue({ voters, outgoing }, (id) => reached[id]) === expected
  })
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 1000 }))
})

t.test('a learner receives the log, but neither counts nor stands', async (t) => {
  const group = new RaftGroup({ voters: [1, 2] })
  const leader = group.elect(1)
  group.propose(1, 'a')
  group.crash(2)
  group.propose(1, 'b')
  t.same(committedOf(leader), ['a'])
  t.same(committedOf(group.node(3)), ['a'])
  group.crash(1)
  group.elapse(10 * TIMEOUT)
  t.match(group.node(3), { role: 'learner', term: 1 })
})

t.test('a learner that has not heard of its promotion still votes', async (t) => {
  const group = new RaftGroup({ voters: [1, 2] })
  const leader = group.elect(1)
  const heal = group.split(3)
  leader.changeMembership(membersOf([1, 2, 3]), [1, 2, 3])
  group.settle()
  group.crash(1)
  heal()
  t.equal(group.node(3).role, 'learner')
  group.until(() => group.leader)
  t.equal(group.leader.id, 2)
})

t.test('a leader that never commits does not leave a learner blocking the election after it', async (t) => {
  const group = new RaftGroup({ size: 4, voters: [1, 2, 3] })
  const first = group.elect(1)
  // Only node 1 gets the entry that promotes node 4.
  const rejoin = group.split(1)
  first.changeMembership(membersOf([1, 2, 3, 4]), [1, 2, 3, 4])
  group.settle()
  // Node 2 wins the next term, can replicate only to the learner, and is lost for good.
  group.drop(({ from, to, message }) => from === 2 && to === 3 && message.type === 'append')
  group.elect(2)
  group.crash(2)
  group.restart(1)
  rejoin()
  group.elapse(10 * TIMEOUT)
  t.match(group.leader, { id: 1, log: { membership: { voters: [1, 2, 3, 4], outgoing: { length: 0 } } } })
})

t.test('a joint membership needs both majorities, and is left once', async (t) => {
  const group = new RaftGroup({ voters: [1] })
  const leader = group.elect(1)
  const heal = group.split(1)
  t.equal(leader.changeMembership(membersOf([1, 2, 3]), [1, 2, 3]), 'accepted')
  group.propose(1, 'a')
  t.same(committedOf(leader), [])
  t.equal(leader.changeMembership(membersOf([1, 2, 3]), [1, 2]), 'change-pending')

  group.restart(1)
  heal()
  group.until(() => committedOf(group.node(3)).includes('a'))
  const changes = group.stored(3).entries.flatMap(({ membership }) => (membership ? [membership.outgoing] : []))
  t.same(changes, [[1], []])
})

t.test("no change begins before an entry of the leader's term is committed", async (t) => {
  const group = new RaftGroup()
  group.drop(({ message }) => message.type === 'append')
  t.equal(group.elect(1).changeMembership(membersOf([1, 2, 3]), [1, 2]), 'change-pending')
})

t.test('a change that is overwritten is undone', async (t) => {
  const group = new RaftGroup()
  const first = group.elect(1)
  const heal = group.split(1)
  first.changeMembership(membersOf([1, 2, 3]), [1])
  group.elect(2)
  heal()
  group.elapse(TIMEOUT)
  t.match(first.log.membership, { voters: { length: 3 }, outgoing: { length: 0 } })
})

t.test('a leader that is voted out steps down, and the rest carry on', async (t) => {
  const group = new RaftGroup()
  const first = group.elect(1)
  first.changeMembership(membersOf([1, 2, 3]), [2, 3])
  group.propose(1, 'a')
  t.equal(first.role, 'learner')
  group.until(() => group.leader)
  t.same(committedOf(group.leader), ['a'])
})

t.test('a voter that alone has the entry that drops it still campaigns after a restart', async (t) => {
  const group = new RaftGroup({ size: 2, voters: [1] })
  const members = membersOf([1, 2])
  group.elect(1).changeMembership(members, [1, 2])
  group.settle()
  t.equal(group.node(1).changeMembership(members, [1]), 'accepted')
  // The leader syncs the joint membership, and not the final one that follows it.
  group.allowWrites(1, 1)
  for (const id of [1, 2]) group.restart(id)
  t.strictSame(
    [1, 2].map((id) => group.node(id).log.membership.outgoing),
    [[1, 2], []],
  )
  group.until(() => group.leader?.id === 1)
  group.propose(1, 'a')
  t.same(committedOf(group.leader), ['a'])
})

t.test('of rival changes from two terms, the one that barely spread never comes into force', async (t) => {
  const group = new RaftGroup({ size: 6, voters: [1, 2, 3, 4] })
  const members = membersOf([1, 2, 3, 4, 5, 6])
  const first = group.elect(1)
  const heal = group.split(1, 5)
  first.changeMembership(members, [1, 2, 3, 4, 5])
  group.settle()
  const resume = group.drop(({ message }) => message.type === 'append')
  const second = group.elect(2)
  t.equal(second.changeMembership(members, [1, 2, 3, 4, 6]), 'change-pending')
  resume()
  group.until(() => second.changeMembership(members, [1, 2, 3, 4, 6]) === 'accepted')
  group.propose(2, 'a')
  group.crash(2)
  heal()
  t.not(group.stand(1).role, 'leader')
  group.until(() => committedOf(first).includes('a'))
  t.same(first.log.membership.voters, [1, 2, 3, 4, 6])
})

t.test('a node that holds two changes and knows of neither commit counts votes by the later', async (t) => {
  const group = new RaftGroup({ size: 5, voters: [1, 2, 3] })
  const leader = group.elect(1)
  const heal = group.split(3)
  for (const voters of [
    [1, 2, 3, 4],
    [1, 2, 3, 4, 5],
  ]) {
    leader.changeMembership(membersOf([1, 2, 3, 4, 5]), voters)
    group.settle()
  }
  group.split(2, 3)
  heal()
  group.restart(2)
  t.equal(group.node(2).log.commit, 0)
  t.not(group.stand(2).role, 'leader', 'though 2 and 3 are a majority of the first voters')
  group.propose(1, 'a')
  t.same(committedOf(leader), ['a'])
})
