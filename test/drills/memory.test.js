import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { MIB } from '#src/api/memory.js'
import { clientOf, petrelFor } from '../support/real.js'
import { fillEach, startSmallCluster } from '../support/small-heap.js'

/** `npm run bench:scale -- --scenes memory` fills a cluster with every kind. */
const KINDS = ['locks with long names', 'compound waiters', 'two-byte messages']

t.test('a cluster with small heaps answers LIMIT, loses no node, and serves again once drained', async (t) => {
  const cluster = await startSmallCluster()
  t.teardown(() => cluster.destroy())
  for await (const { kind, refusal, usedBytes, leftBytes } of fillEach(cluster, KINDS, ['locks with long names'])) {
    t.match(refusal, { code: 'LIMIT', message: /memory budget/ }, kind)
    t.ok(usedBytes > 16 * MIB && leftBytes < MIB, `${usedBytes} bytes when full, and ${leftBytes} once drained`)
  }

  const client = await clientOf(t, cluster.endpoints)
  const tasks = Object.fromEntries(Array.from({ length: 50 }, (_, at) => [`t${at}`, at ? { after: `t${at - 1}` } : {}]))
  await client.deployWorkflow({ workflow: 'long', tasks })
  const starts = await Promise.allSettled(Array.from({ length: 2000 }, () => client.startRun('long')))
  const runs = starts.flatMap(({ value }) => value ?? [])
  t.match(starts.at(-1).reason, { code: 'LIMIT', message: /petrel run remove/ })

  const petrel = petrelFor(t, cluster.endpoints)
  const output = async (...args) => (await petrel(...args).result()).stdout
  const url = `http://${cluster.endpoints[0]}`
  t.match(
    await output('status'),
    /memory: 4[78](\.\d)? MiB of a budget of 48 MiB; the smallest voter's heap is 256 MiB/,
  )
  t.match(await (await fetch(`${url}/metrics`)).text(), /^petrel_memory_kind_bytes\{kind="runs"\} \d{8}$/m)
  await Promise.all(runs.map((run) => run.cancel()))
  t.equal(await output('run', 'remove', runs[0].id), 'removed 1 run\n')
  const remove = async (path) => (await fetch(`${url}${path}`, { method: 'DELETE' })).json()
  await remove(`/v1/runs/${runs[1].id}`)
  t.same(await remove('/v1/runs?status=done&olderThan=1s'), { count: 0, next: null })
  t.equal(await output('run', 'remove', '--workflow', 'long'), `removed ${runs.length - 2} runs\n`)
  await client.startRun('long')
  await eventually(
    async () => new Set((await cluster.status()).nodes.map(({ stateHash }) => stateHash)).size === 1 || null,
  )
})
