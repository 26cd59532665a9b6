import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { CLUSTER_VERSION } from '#src/api/versions.js'
import { Definitions } from '#src/service/definitions.js'
import { rawClients } from '../support/reads.js'

const deploy = (tasks) => ({ type: 'deploy', definition: `{"workflow":"w","tasks":${tasks}}`, validated: true })

t.test(
  'a definition that no node prepared is validated before it is proposed, whatever the client claims',
  async (t) => {
    const cluster = new SimCluster({ size: 1 })
    await cluster.elected()
    const [client] = await rawClients(cluster, 1)
    client.send({ type: 'open', ttl: 9000, tag: 0 })
    await cluster.run(20)
    const [{ lease }] = client.of('opened')
    client.send({ type: 'batch', lease, seq: 0, ack: 0, operations: [deploy('{ "a": {} }')] })
    await cluster.run(20)
    t.match(client.of('replies'), [{ replies: [{ status: 'stored', id: 1 }] }])
    client.send({ type: 'batch', lease, seq: 1, ack: 1, operations: [deploy('{"a":{"after":"a"}}')] })
    await cluster.run(20)
    t.match(client.of('error'), [{ error: { code: 'INVALID', message: /cycle/ } }])
    const { log } = cluster.leader.replica.raft
    t.notMatch(JSON.stringify(log.slice(log.base.index + 1, Infinity)), 'after')
  },
)

t.test('a node reads a definition once, and tells texts apart that UTF-8 would merge', async (t) => {
  const verified = []
  const definitions = new Definitions(
    {
      prepare: async ({ text }) => text,
      verify: async ({ definition }) => (verified.push(definition), definition),
    },
    { current: () => CLUSTER_VERSION },
  )
  const create = (definition) => ({ type: 'create', session: 's', definition })
  await Promise.all(['a', '\ufffd'].map((text) => definitions.prepare({ type: 'prepare', text })))
  t.equal(definitions.validate([create('a'), create('\ufffd')]), undefined)
  await definitions.validate([create('\ud800'), create('\ud800'), { type: 'deploy', definition: 'a' }])
  t.same(verified, ['\ud800', 'a'])
})
