// A member that is being removed can win an election before its removal commits. These tests set that state directly.
import t from 'tap'
import { MembershipRequests } from '#src/replica/membership/requests.js'
import { ClusterView } from '#src/service/cluster-view.js'
import { QueryHandler } from '#src/service/query-handler.js'

function membershipOf(ids) {
  return { members: ids.map((id) => ({ id, name: `n${id}` })), voters: ids, outgoing: [], lastId: 3 }
}

function raftWith({ leader, latest, committed }) {
  return {
    id: 3,
    term: 8,
    leader,
    log: { membership: membershipOf(latest), committedMembership: membershipOf(committed) },
  }
}

const viewOf = (raft) => new ClusterView({ raft, machine: { settings: { limits: {} } } }, 'test')

t.test('a leader keeps its name until its removal has committed', async (t) => {
  const view = viewOf(raftWith({ leader: 3, latest: [1, 2], committed: [1, 2, 3] }))
  t.equal(view.committed().leader, 'n3')
  t.match(view.notice(), { node: 'n3', leader: 'n3' })
})

t.test('the list of members never names a leader that it does not list', async (t) => {
  t.equal(viewOf(raftWith({ leader: 3, latest: [1, 2], committed: [1, 2] })).committed().leader, null)
})

t.test('a transfer is answered only once the new leader is a committed member', async (t) => {
  const raft = raftWith({ leader: 3, latest: [1, 2], committed: [1, 2] })
  const requests = new MembershipRequests(raft, { now: () => 0 }, 'test', () => undefined)
  const answers = []
  requests.add({ type: 'transfer', from: 1 }, undefined, (error) => answers.push(error ?? raft.leader))
  requests.advance()
  raft.leader = 2
  requests.advance()
  t.same(answers, [2])
})

t.test('the answer to a transfer names the new leader, however late the connection takes it', async (t) => {
  const raft = raftWith({ leader: 2, latest: [1, 2, 3], committed: [1, 2, 3] })
  const replica = {
    raft,
    machine: { settings: { version: 1 } },
    read: (then) => then(true),
    changeMembers: (_, answer) => answer(),
  }
  const query = { type: 'change-members', change: { type: 'transfer', from: 1 } }
  const handler = new QueryHandler(replica, viewOf(raft))
  const answer = await new Promise((resolve) => handler.handle({ scope: { kind: 'admin' } }, query, resolve))
  raft.leader = null
  t.equal(answer().leader, 'n2')
})
