import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'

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
