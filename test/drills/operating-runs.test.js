import t from 'tap'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('runs can be operated over HTTP and on the command line', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const [api, client] = [apiOf(endpoints[0]), await clientOf(t, endpoints)]
  const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
  const ask = { user: 'clerk' }
  await client.deployWorkflow({ workflow: 'w', tasks: { ask } })
  const start = async (id, input) => (await api('POST /v1/runs', { workflow: 'w', id, input })).body
  t.same(
    [await start('a'), await start('a')],
    [true, false].map((created) => ({ id: 'a', created })),
  )
  await Promise.all([start('b'), start('c'), start('odd', { n: 1 })])
  await client.deployWorkflow({ workflow: 'w', input: { m: 'string?' }, tasks: { ask, file: { after: 'ask' } } })

  t.equal((await api('POST /v1/runs/a/pause', { by: 'ann' })).outcome, '200')
  t.equal((await petrel('run', 'pause', 'b')).stdout, 'run b is paused\n')
  const migration = { from: 1, to: 2, added: ['file'], removed: [], changed: [], refusals: [] }
  t.same((await api('POST /v1/runs/a/migrate', { dryRun: true })).body, migration)
  t.same((await api('POST /v1/runs/a/migrate', {})).body, migration)
  t.equal((await api('POST /v1/runs/odd/migrate', {})).outcome, '400 INVALID')
  t.match(await petrel('run', 'migrate', 'odd', '--dry-run'), {
    status: 1,
    stdout: /refused: .*input.n is not declared/,
  })
  t.equal((await petrel('run', 'migrate', 'b')).stdout, 'run b has been migrated from version 1 to 2\n  added: file\n')
  t.match(await petrel('workflow', 'migrate', 'w', '--dry-run'), { status: 1, stdout: /^would migrate 1 run to/ })
  t.match((await api('POST /v1/workflows/w/migrate', {})).body, { migrated: 1, refused: [{ id: 'odd' }], next: null })

  t.equal((await api('POST /v1/runs/a/tasks/ask/reassign', { to: 'bob' })).outcome, '200')
  await petrel('worklist', 'reassign', 'a', 'ask', 'cy', '--by', 'eve')
  t.match((await petrel('run', 'show', 'a')).stdout, /version 2: paused\n.*reassigned to cy +1 +eve/s)
  await client.workItem('a', 'ask', 'cy').complete()
  t.equal((await api('POST /v1/runs/a/resume', {})).outcome, '200')
  t.equal((await petrel('run', 'resume', 'b')).stdout, 'run b is running\n')
  await client.work({ file() {} }, { workflow: 'w', versions: [1] })
  t.match((await petrel('workflow', 'backlog')).stdout, /w \(version 2\) +file +1 +0 +0/)
})
