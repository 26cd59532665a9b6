import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf } from '../support/http.js'
import { jsonOf } from '../support/operator.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('after every node is killed, history tells who held a lock and who forced its release', async (t) => {
  const cluster = await startCluster(t, { config: 'checkpointEntries: 16\nhistory: { maxAge: 90d }\n' })
  const { endpoints } = cluster
  const names = cluster.nodes.map(({ name }) => name)
  const { admin } = await clientOf(t, endpoints)
  const ann = await admin.createToken('ann', { kind: 'admin' })
  const shop = await admin.createToken('shop', { kind: 'client', prefixes: ['shop-'] })
  const operator = await clientOf(t, endpoints, { token: ann.secret, name: 'laptop' })
  const holder = await clientOf(t, endpoints, { token: shop.secret, name: 'web-3' })

  const grant = await holder.lock('shop-report').acquire({ label: 'nightly' })
  // These entries put the grant behind a checkpoint, while the forced release is most likely only in the log.
  for (let count = 0; count < 50; count++) await operator.lock('other').run(() => {})
  await operator.releaseGrant('lock/shop-report', { fence: grant.fence, as: 'rollback' })
  await grant.release().catch(() => {})
  await eventually(async () => (await operator.listSessions({ contains: 'shop-report' })).length === 0)
  await Promise.all(names.map((name) => cluster.kill(name)))
  await Promise.all(names.map((name) => cluster.serve(name)))

  const petrel = (...args) => petrelFor(t, endpoints)('history', ...args)
  const { stdout } = await petrel('lock/shop-report', '--since', '2h').result()
  t.match(stdout, /released \(forced\) +lock\/shop-report +web-3 +nightly +\d+ +shop +lock, held /)
  t.match(stdout, /force release +lock\/shop-report +laptop +- +\d+ +ann +as=rollback\n/)
  t.match(stdout, /granted +lock\/shop-report +web-3 +nightly/)
  const all = await jsonOf(petrel('--json', '--limit', '5000'))
  t.same([all.records.length, all.gaps, all.next], [105, [], null])
  t.notMatch(JSON.stringify(all), /petrel_|digest/)
  t.match(await petrel('--since', '2').result(), { status: 1, stderr: /since: expected an age with a unit/ })

  const asShop = { authorization: `Bearer ${shop.secret}` }
  for (const endpoint of endpoints) {
    const { body } = await apiOf(endpoint, asShop)('GET /v1/history?since=1h')
    t.same(body, {
      records: all.records.filter(({ sessions }) => sessions[0] === 'lock/shop-report'),
      gaps: [],
      next: null,
    })
  }
  const outcomeOf = async (query) => (await apiOf(endpoints[0], asShop)(`GET /v1/history?${query}`)).outcome
  t.same([await outcomeOf('session=lock/other'), await outcomeOf('since=soon')], ['403 FORBIDDEN', '400 INVALID'])
})
