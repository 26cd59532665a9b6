import t from 'tap'
import { apiOf } from '../support/http.js'
import { petrelFor, startCluster } from '../support/real.js'

t.test('a protocol can be changed over HTTP and on the command line', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const api = apiOf(endpoints[0])
  const apply = (...args) =>
    petrelFor(t, endpoints)('session', 'apply', 'prod', 'examples/deploys.yaml', ...args).result()
  const protocol = { protocol: 'p', places: { slots: 1 }, actions: { work: { hold: 'slots' } } }

  t.match((await api('POST /v1/sessions/prod/apply', { protocol })).body, { outcome: 'created', marking: { slots: 1 } })
  t.match((await apply('--dry-run')).stdout, /would be updated.*- actions\.work: .*resulting marking/s)
  t.equal((await api('GET /v1/sessions/prod')).body.protocol, 'p')
  t.match((await apply()).stdout, /session prod is updated/)
  t.match((await apply()).stdout, /nothing changes/)
  t.match((await api('PUT /v1/sessions/prod/protocol?dryRun=true', JSON.stringify(protocol))).body, {
    outcome: 'updated',
  })
  t.equal((await api('GET /v1/sessions/prod')).body.protocol, 'deploys')
  t.equal((await api('POST /v1/sessions/lock%2Fa/apply', { protocol })).outcome, '409 INVALID')
})
