import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { MAX_PROOF_LENGTH } from '#src/transport/membership-proof.js'
import { PeerNetwork } from '#src/transport/peer-network.js'
import { CLUSTER, descendantsOf, newMember, invalidJoiners } from '../support/membership-proofs.js'
import { join } from '../support/peers.js'

const [one, two] = [await newMember(1), await newMember(2)]
const NOTE = { type: 'timeout-now', term: 1 }

/** Returns a function that starts a member on libp2p, with the members that it knows of. */
async function hosts(t) {
  const firstPort = await freePorts(2 + MAX_PROOF_LENGTH)
  const addressOf = ({ id }) => ({ host: '127.0.0.1', port: firstPort + id - 1 })
  return async function start(self, members, lastId = Math.max(...members.map(({ id }) => id))) {
    const warnings = []
    const logger = { info() {}, warn: ({ reason }) => warnings.push(reason) }
    const network = await PeerNetwork.start({ ...self, cluster: CLUSTER, listen: addressOf(self), addressOf, logger })
    t.teardown(() => network.stop())
    return Object.assign(join(network, members, lastId), { warnings })
  }
}

for (const generations of [1, 3, MAX_PROOF_LENGTH]) {
  t.test(`a node that lags admits a newcomer through a chain of ${generations}`, async (t) => {
    const start = await hosts(t)
    const newest = (await descendantsOf(two, generations)).at(-1)
    const lagging = await start(one, [one, two])
    const newcomer = await start(newest, [one, newest])
    await eventually(() => lagging.events.length > 0 && newcomer.events.length > 0)
    newcomer.network.send(1, [NOTE])
    lagging.network.send(newest.id, [NOTE])
    await eventually(() => lagging.received.length > 0 && newcomer.received.length > 0)
    t.strictSame([lagging.received, newcomer.received], [[[newest.id, NOTE]], [[1, NOTE]]])
  })
}

t.test('the introductions that a node gives continue its own', async (t) => {
  const start = await hosts(t)
  const [third, fourth] = [await newMember(3, two), await newMember(4)]
  fourth.introductions = (await start(third, [third])).network.signMembershipProof(fourth)
  const lagging = await start(one, [one, two])
  await start(fourth, [one, fourth])
  await eventually(() => lagging.events.length > 0)
  t.strictSame(lagging.events, ['opened 4'])
})

t.test('a pretender is refused, and gets no link', async (t) => {
  const start = await hosts(t)
  const lagging = await start(one, [one, two])
  for (const [what, pretender] of Object.entries(await invalidJoiners(two))) {
    const peer = await start(pretender, [one, pretender])
    await eventually(() => peer.warnings.length > 0 || peer.events.length > 0)
    t.strictSame([peer.warnings, peer.events, peer.removed], [['it does not know this key'], [], undefined], what)
    await peer.network.stop()
  }
  t.strictSame(lagging.events, [])
})

for (const [rank, gone, staying] of [
  ['lower', one, two],
  ['higher', two, one],
]) {
  t.test(`a member with the ${rank} id that was removed while it was away is told so`, async (t) => {
    const start = await hosts(t)
    const member = await start(staying, [staying], 2)
    const removed = await start(gone, [one, two])
    await eventually(() => removed.removed)
    t.strictSame([member.events, member.removed, removed.events], [[], undefined, []])
  })

  t.test(`a member with the ${rank} id that is removed while it has a link is told so`, async (t) => {
    const start = await hosts(t)
    const [member, removed] = [await start(staying, [one, two]), await start(gone, [one, two])]
    await eventually(() => member.events.length > 0 && removed.events.length > 0)
    member.network.setMembers([staying], 2)
    await eventually(() => removed.removed)
    t.strictSame([member.events, member.removed], [[`opened ${gone.id}`, `closed ${gone.id}`], undefined])
  })
}

t.test(
  'a wiped node with the lower id, and a new key at its old address, is neither dialled nor answered',
  async (t) => {
    const start = await hosts(t)
    const reborn = await newMember(1)
    const member = await start(two, [one, two])
    const wiped = await start(reborn, [reborn, two])
    await eventually(() => wiped.warnings.length > 0 && member.warnings.length > 0)
    t.strictSame([wiped.warnings, wiped.events, member.events], [['it does not know this key'], [], []])
  },
)
