import t from 'tap'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('items and child runs work over HTTP and on the command line', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const [api, client] = [apiOf(endpoints[0]), await clientOf(t, endpoints)]
  const petrel = async (...args) => (await petrelFor(t, endpoints)(...args).result()).stdout
  await client.deployWorkflow({ workflow: 'c', tasks: { each: { forEach: 'input.list' } } })
  await client.deployWorkflow({ workflow: 'w', tasks: { call: { run: 'c' } } })
  const input = { list: ['a', 'b'], padding: 'x'.repeat(5000) }
  const run = await client.startRun('w', { id: 'r', input })
  const { child } = (await run.describe()).tasks.call

  const { id: lease } = (await api('POST /v1/leases', { ttl: '60s' })).body
  const { id: worker } = (await api('POST /v1/workers', { lease, tasks: ['each'], concurrency: 2 })).body
  const { jobs } = (await api(`POST /v1/workers/${worker}/receive`, { wait: '5s' })).body
  const about = { runId: child, parent: { runId: 'r', task: 'call' }, input: null, shared: { output: [], data: [] } }
  t.match(jobs, [
    { item: 'a', index: 0, ...about },
    { item: 'b', index: 1, ...about },
  ])
  t.same((await api(`GET /v1/runs/${child}?lists=false`)).body.input, input)
  t.match((await api(`POST /v1/attempts/${jobs[0].id}/done`, { lease, output: 'A' })).body, { verdict: 'accepted' })
  await api(`POST /v1/attempts/${jobs[1].id}/failed`, { lease, cause: 'no stock', final: true })

  const items = `GET /v1/runs/${child}/tasks/each/items`
  t.match((await api(items)).body, [{ index: 0, state: 'done', output: 'A' }, { state: 'incident' }])
  t.match((await api(`${items}?open=true&limit=1`)).body, [{ index: 1, cause: 'no stock' }])
  t.match(await petrel('run', 'show', 'r'), `call started the child run ${child}`)
  t.match(await petrel('run', 'show', child), /started by call of run r\neach has 1 of 2 items done, 1 open, 1 with/)
  t.match(await petrel('run', 'items', child, 'each'), /0 +done .*"A"\n1 +incident +1 .*no stock/)
  const [, incident] = /(\d+) +child-run@\d+ +each\[1\]/.exec(await petrel('incident', 'list'))
  await petrel('incident', 'complete', incident, '"B"')
  t.same((await run.result()).output, { call: { each: ['A', 'B'] } })
})
