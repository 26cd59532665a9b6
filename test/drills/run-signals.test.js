import t from 'tap'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('signals can be sent over HTTP and on the command line', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const [api, client] = [apiOf(endpoints[0]), await clientOf(t, endpoints)]
  const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
  const tasks = {
    gate: { waitFor: 'open', timeout: '400d' },
    collect: { after: 'gate', waitFor: 'part', until: 'output.collect.isLast', maxRepeats: 2 },
  }
  await client.deployWorkflow({ workflow: 'w', tasks })
  const run = await client.startRun('w', { id: 'r' })
  const post = (name, body) => api(`POST /v1/runs/r/signals/${name}`, body)

  t.same((await post('part', { body: { isLast: false }, id: 'a' })).body, { duplicate: false })
  t.match((await petrel('run', 'signal', 'r', 'part', '{}', '--id', 'a')).stdout, /has had this signal before/)
  t.equal((await post('prat', {})).outcome, '400 INVALID')
  t.equal((await post('part', { isLast: true })).outcome, '400 INVALID', 'a body in the wrong place is not dropped')
  t.match((await petrel('run', 'show', 'r')).stdout, /gate waits for the signal open, until .*\n.*1 signal named part/)
  t.equal((await petrel('run', 'signal', 'r', 'open')).stdout, 'sent open to run r\n')
  t.match((await petrel('run', 'show', 'r')).stdout, /collect is at iteration 2; .* was \{"isLast":false\}/)
  await petrel('run', 'signal', 'r', 'part', '{"isLast":true}')
  t.same((await run.result()).output, { gate: null, collect: { isLast: true } })
  t.same((await post('part', { id: 'a' })).body, { duplicate: true })
})
