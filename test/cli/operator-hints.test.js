// What the command line tells an operator beyond the plain answer, on the simulated cluster.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { suggestSession } from '#src/cli/cluster-access.js'
import { describeEarlierGrants, explainEmpty } from '#src/cli/commands/history-notes.js'
import { watch } from '../support/sim.js'

async function start() {
  const now = () => new Date(Date.UTC(2030, 0, 1) + cluster.now)
  const cluster = new SimCluster({ size: 3, wallClock: () => now().getTime() })
  await cluster.elected()
  return { cluster, now, client: await cluster.connect({ name: 'Web' }) }
}

t.test('a period lists the grants that were held when it began', async (t) => {
  const { cluster, client, now } = await start()
  const pause = async () => {
    await cluster.run(1000)
    const middle = now()
    await cluster.run(1000)
    return middle
  }
  const heldAt = async (time) => {
    const lines = await cluster.await(describeEarlierGrants(client, 'semaphore/gpu', time))
    return lines.slice(2).map((line) => line.trim().split(/ +/)[2])
  }
  const acquire = (label) => cluster.await(client.semaphore('gpu', { permits: 2 }).acquire({ label }))
  const before = await pause()
  const [first, second] = [await acquire('first'), await acquire('second')]
  const both = await pause()
  await cluster.await(second.release())
  const one = await pause()
  await cluster.await(first.release())
  const after = await pause()
  t.same(await heldAt(before), [])
  t.same(await heldAt(both), ['second', 'first'])
  t.same(await heldAt(one), ['first'])
  t.same(await heldAt(after), [])
})

t.test('a name without its recipe, or in another case, gets advice', async (t) => {
  const { cluster, client } = await start()
  await cluster.await(client.lock('a').acquire())
  const explain = async (options) =>
    cluster.await(explainEmpty(client, options, await cluster.await(client.history(options))))
  t.match(await explain({ session: 'a' }), [/Did you mean "lock\/a"\?$/])
  t.match(await explain({ session: 'lock/A' }), [/exact case/])
  t.match(await explain({ client: 'web' }), [/exact case/])
  t.same(await explain({ client: 'Web' }), [])
  t.same(await explain({ session: 'lock/a', type: 'admin' }), [])
  await t.rejects(cluster.await(client.history({ client: '' })), { message: /a client's name cannot be empty/ })
  await t.rejects(cluster.await(client.history({ type: 'forced' })), {
    message: /^history: type: expected one of granted/,
  })

  const failure = (name) => cluster.await(client.getSession(name).catch((error) => suggestSession(client, name, error)))
  t.match(await failure('a'), { code: 'NOT_FOUND', message: /Did you mean "lock\/a"\?$/ })
  t.match(await failure('b'), { code: 'NOT_FOUND', message: /named "b"$/ })
})

t.test('a stuck lock comes before an older wait for a rate', async (t) => {
  const { cluster, client } = await start()
  await cluster.await(client.lock('idle').acquire())
  for (const limit of [client.rate('api', { limit: 1, per: '1h' }), client.lock('stuck')]) {
    await cluster.await(limit.acquire())
    watch(limit.acquire())
    await cluster.run(1000)
  }
  const names = (await cluster.await(client.listLimits())).map(({ name }) => name)
  t.same(names, ['lock/stuck', 'rate/api', 'lock/idle'])
})
