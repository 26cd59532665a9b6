import t from 'tap'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('petrel election shows the leader, and follows it when a node is killed', async (t) => {
  const cluster = await startCluster(t)
  const petrel = petrelFor(t, cluster.endpoints)
  const client = await clientOf(t, cluster.endpoints)
  t.match(await petrel('election', 'leader', 'e').result(), { status: 0, stdout: 'no leader\n' })

  const first = await client.election('e').acquire({ value: { url: 'one' } })
  const { stdout } = await petrel('election', 'leader', 'e', '--json').result()
  t.has(JSON.parse(stdout), { leader: { value: { url: 'one' }, fence: first.fence } })
  const observer = petrel('election', 'observe', 'e')
  await observer.prints(/fence 1, value {"url":"one"}, client ".+:\d+", since \S+Z\n/)

  await cluster.kill(await cluster.settled())
  await Promise.all([client.election('e').acquire({ value: 'two' }), first.release()])
  await observer.prints(/fence 2, value "two", client/)
  t.equal(await observer.stop(), 0)
  t.equal(observer.stderr, '')
})
