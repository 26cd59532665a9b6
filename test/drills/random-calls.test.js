import assert from 'node:assert/strict'
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'

const SEEDS = Number(process.env.SEEDS ?? 20)
const EXPECTED_ERRORS = ['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'LEASE_LOST', 'TIMEOUT', 'FORBIDDEN', 'CLOSED']
const CLUB = {
  protocol: 'club',
  roles: { member: { leave: 'count.member > 1' } },
  places: { key: 1 },
  actions: { use: { hold: 'key' } },
}

/** Clients enrol, ask, release and leave in any order, on old handles too, while their frames are lost. */
async function runRandomCalls(seed) {
  const cluster = new SimCluster({ seed })
  await cluster.elected()
  const pick = (items) => (items.length > 0 ? cluster.prng.pick(items) : undefined)
  const users = []
  for (const ttl of ['2s', '60s']) {
    const host = cluster.newHost()
    users.push({ host, client: await cluster.connect({ ttl, retryFor: '300ms' }, host), participants: [] })
  }
  await cluster.await(users[0].client.createSession('s', CLUB))
  const held = new Set()
  const alive = (items) => [...items].filter(({ signal }) => !signal.aborted)
  const surprises = []
  let grants = 0
  const hold = (grant) => {
    assert.deepEqual(alive(held), [], 'one holder')
    held.add(grant)
    grants++
  }
  const recent = ({ participants }) => pick(participants.slice(-3))
  const moves = [
    async (user) => user.participants.push(await user.client.enroll('s', { name: pick(['a', 'b']), role: 'member' })),
    (user) => recent(user)?.leave(),
    (user) =>
      recent(user)
        ?.action('use')
        .acquire({ timeout: pick([50, 3000]) })
        .then(hold),
    () => {
      const grant = pick(alive(held))
      return held.delete(grant) && grant.release()
    },
    ({ host }) => {
      const lost = pick(['"batch"', '"replies"', '"granted"', '"renew', null, null, null])
      host.drops = ({ text }) => lost !== null && text.includes(lost)
    },
  ]
  for (let step = 0; step < 400; step++) {
    Promise.resolve(pick(moves)(pick(users))).catch(
      (error) => EXPECTED_ERRORS.includes(error.code) || surprises.push(error),
    )
    await cluster.run(pick([0, 0, 5, 400]))
  }
  for (const { host } of users) host.drops = () => false
  await cluster.run(10_000)
  assert.ifError(surprises[0])
  const session = cluster.leader.replica.machine.views.describe('s')
  const names = (participants) => participants.map(({ name }) => name).sort()
  const fences = (holders) => holders.map(({ fence }) => fence)
  assert.deepEqual(names(alive(users.flatMap(({ participants }) => participants))), names(session.participants))
  assert.deepEqual(fences(alive(held)), fences(session.holders))
  return grants
}

t.test('whatever is called and lost, there is one holder, and clients end up agreeing with the cluster', async (t) => {
  let grants = 0
  for (let seed = 1; seed <= SEEDS; seed++)
    await t.resolves(async () => (grants += await runRandomCalls(seed)), `seed ${seed}`)
  t.ok(grants > SEEDS, 'grants were made')
})
