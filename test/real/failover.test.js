import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'

const KILLS = Number(process.env.KILLS ?? 6)

t.test('eight clients share one lock through leader kills: one holder, rising fences, no failed call', async (t) => {
  const cluster = await startCluster(t, { config: 'checkpointEntries: 200\n' })
  const clients = await Promise.all(Array.from({ length: 8 }, () => clientOf(t, cluster.endpoints)))
  const fences = []
  const problems = []
  let holders = 0
  let running = true
  const contend = async (client) => {
    let turns = 0
    const hold = async ({ fence }) => {
      if (++holders > 1) problems.push(`two holders at fence ${fence}`)
      fences.push(fence)
      await sleep(1)
      holders--
    }
    for (; running && problems.length === 0; turns++)
      await client
        .lock('shared')
        .run(hold)
        .catch((error) => problems.push(error.message))
    return turns
  }
  const contenders = Promise.all(clients.map(contend))
  const progress = (goal = fences.length + 50) => eventually(() => fences.length > goal || problems.length > 0)
  try {
    for (let kill = 0; kill < KILLS && problems.length === 0; kill++) {
      await progress()
      const leader = await cluster.settled()
      await cluster.kill(leader)
      await progress()
      await cluster.serve(leader)
    }
  } finally {
    running = false
  }
  const turns = await contenders
  t.same(problems, [])
  t.ok(
    fences.every((fence, at) => fence === at + 1),
    `each of ${fences.length} grants was made once and seen in order`,
  )
  t.ok(Math.min(...turns) > Math.max(...turns) / 2, `turns were fair: ${turns}`)
})

t.test('a grant outlives a frozen leader, and a leader that is asked to stop hands over', async (t) => {
  const cluster = await startCluster(t)
  const client = await clientOf(t, cluster.endpoints)
  const grant = await client.lock('a').acquire()
  const frozen = cluster.children.get(await cluster.settled()).process
  frozen.kill('SIGSTOP')
  t.equal(await client.lock('a').tryAcquire(), undefined)
  frozen.kill('SIGCONT')

  const leader = cluster.children.get(await cluster.settled())
  t.equal(await leader.stop('SIGTERM'), 0)
  t.match(leader.stdout, /"stopping"[^]*"new leader"/)
  t.equal(await grant.release(), true)
})

t.test('a node that was down past compaction catches up by snapshot, to the same hash', async (t) => {
  const cluster = await startCluster(t, { config: 'checkpointEntries: 20\n' })
  const client = await clientOf(t, cluster.endpoints)
  const leader = await cluster.settled()
  const { name } = cluster.nodes.find((node) => node.name !== leader)
  await cluster.kill(name)
  await Promise.all(
    Array.from({ length: 1000 }, (_, at) => client.createSession(`${'é'.repeat(300)}${at}`, COUNTER, { force: true })),
  )
  for (let call = 0; call < 100; call++) await client.lock(`held-${call}`).acquire()

  const sameEverywhere = async () => {
    const nodes = await eventually(async () => {
      const { nodes } = await cluster.status()
      return nodes.every(({ applied }) => applied === nodes[0].applied) && nodes
    })
    t.equal(new Set(nodes.map(({ stateHash }) => stateHash)).size, 1)
  }
  await (await cluster.serve(name)).prints(/installing a snapshot/)
  await sameEverywhere()
  await cluster.kill(name)
  await cluster.serve(name)
  await sameEverywhere()
  const local = await clientOf(t, [cluster.node(name).endpoint], { discover: false })
  t.equal((await local.listSessions()).length, 1100)
})

t.test('without a quorum calls fail and nothing is granted, and with one again they work', async (t) => {
  const cluster = await startCluster(t)
  const client = await clientOf(t, cluster.endpoints, { retryFor: '2s' })
  const holder = await clientOf(t, cluster.endpoints, { ttl: '2s' })
  const { signal } = await holder.lock('held').acquire()
  await holder.createSession('counter', COUNTER, { force: true })
  const leader = await cluster.settled()
  const followers = cluster.nodes.map(({ name }) => name).filter((name) => name !== leader)
  for (const name of followers) await cluster.kill(name)

  const calls = [client.lock('a').acquire(), client.lock('b').tryAcquire(), client.lock('c').acquire({ timeout: 100 })]
  for (const { reason } of await Promise.allSettled(calls)) t.match(reason?.code, /^(UNAVAILABLE|OUTCOME_UNKNOWN)$/)
  await t.rejects(client.listSessions(), { code: 'UNAVAILABLE', message: /no leader/ })
  await t.rejects(client.action('counter', 'add').fire(), { code: 'UNAVAILABLE' })
  t.ok(signal.aborted)
  const status = await client.status()
  t.strictSame([status.leader, status.nodes.filter(({ reachable }) => reachable).length], [null, 1])

  await cluster.serve(followers[0])
  await cluster.settled()
  for (const name of ['a', 'b', 'c', 'held']) await client.lock(name).acquire({ timeout: '30s' })
  t.same((await client.getSession('counter')).marking, { total: 0 })
})
