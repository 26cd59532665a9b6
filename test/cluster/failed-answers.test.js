// An error while a node computes or encodes what it tells a client must not stop that node.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { connectToCounter } from '../support/sim.js'

const tooLong = () => {
  throw new RangeError('Invalid string length')
}

/** Replaces the method for its next call only. */
function breakOnce(owner, method, replacement) {
  owner[method] = () => {
    delete owner[method]
    return replacement()
  }
}

for (const [when, replacement] of Object.entries({ computed: tooLong, encoded: () => ({ toJSON: tooLong }) })) {
  t.test(`a read that cannot be ${when} is refused, and the node serves on`, async (t) => {
    const cluster = new SimCluster({ size: 1 })
    const { client } = await connectToCounter(cluster)
    breakOnce(cluster.leader.run.service.view, 'committed', replacement)
    await t.rejects(cluster.await(client.admin.members()), { code: 'UNAVAILABLE', message: /could not compute/ })
    t.ok(cluster.leader.log.includes('could not answer a query'))
    t.equal((await cluster.await(client.admin.members())).members.length, 1)
  })
}

t.test('a watcher whose events cannot be computed is disconnected, and catches up from a new picture', async (t) => {
  const cluster = new SimCluster({ size: 1 })
  const [watcher, holder] = [await cluster.connect(), await cluster.connect()]
  const events = []
  watcher.watchSession('lock/a', ({ type }) => events.push(type))
  await cluster.run(100)
  breakOnce(cluster.leader.replica.machine.views, 'enabled', tooLong)
  await cluster.await(holder.lock('a').acquire())
  await cluster.run(1000)
  t.ok(cluster.leader.log.includes('could not notify subscribers'))
  t.same(
    events.filter((type) => type === 'started'),
    ['started'],
  )
})
