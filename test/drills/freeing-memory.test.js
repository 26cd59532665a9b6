import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, petrelFor } from '../support/real.js'
import { startSmallCluster } from '../support/small-heap.js'

t.test('an operator learns what fills the memory, and removes only the runs that were meant', async (t) => {
  const cluster = await startSmallCluster()
  t.teardown(() => cluster.destroy())
  const client = await clientOf(t, cluster.endpoints)
  const start = petrelFor(t, cluster.endpoints)
  const petrel = (...args) => start(...args).result()
  const remove = async (query) =>
    (await fetch(`http://${cluster.endpoints[0]}/v1/runs${query}`, { method: 'DELETE' })).json()
  await client.deployWorkflow({ workflow: 'w', tasks: { a: {} } })
  for (const id of ['r0', 'r1', 'r2']) await client.startRun('w', { id })

  t.match(await petrel('run', 'cancel', 'r0', 'nope', 'r1'), {
    status: 1,
    stdout: 'run r0 is cancelled\nrun r1 is cancelled\nfailed to cancel 1 run: nope\n',
    stderr: /nope: NOT_FOUND/,
  })
  t.same(JSON.parse((await petrel('run', 'cancel', 'r2', '--json')).stdout), { cancelled: 'r2' })
  t.match(await petrel('run', 'remove', '--older-than', '7'), { status: 1, stderr: /--older-than: .*with a unit/ })
  t.match(await remove('?olderThan=7'), { error: { code: 'INVALID', message: /with a unit/ } })
  for (const query of ['', '?all=false', '?after=0'])
    t.match(await remove(query), { error: { code: 'INVALID', message: /all=true/ } })
  t.match(await petrel('run', 'remove', 'r0', 'nope', 'r1'), {
    status: 1,
    stdout: 'removed 2 runs: r0, r1\nfailed to remove 1 run: nope\n',
  })
  t.same(await remove('?all=true'), { count: 1, next: null })

  await client.lock('a').acquire()
  t.match((await petrel('why', '--session', 'a')).stdout, /there is no session "a".*lock\/NAME/)
  t.match((await petrel('why', '--session', 'lock/a')).stdout, /nobody is waiting in "lock\/a"/)

  await eventually(async () => (await cluster.status()).nodes.every((n) => n.vitals?.memory.budgetBytes) || null)
  t.match(await petrel('limits', 'memoryBytes=1.5GiB'), { status: 1, stderr: /must be whole/ })
  t.match(await petrel('limits', 'memoryBytes=1GiB'), { status: 0, stderr: /no effect.*48 MiB/ })
  t.notMatch((await petrel('status')).stdout, /memoryBytes|is full/)
  t.equal((await petrel('limits', 'memoryBytes=1MiB')).stderr, '')
  await Promise.allSettled(Array.from({ length: 500 }, () => client.startRun('w')))
  t.match((await petrel('status')).stdout, /set by the limit memoryBytes.*\n.*most memory: runs.*\n.*budget is full/)
})
