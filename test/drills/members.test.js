import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { hashesOf, jsonOf, numberIn, startLoad, startUp, untilHealthy } from '../support/operator.js'
import { isRunning, petrelFor, startCluster } from '../support/real.js'

t.test('under load, 3 nodes grow to 5, lose their leader and another, and restart in turn', async (t) => {
  const { dir, up, endpoints: founders, petrel } = await startUp(t, { spare: 2 })
  const load = await startLoad(t, founders)
  const added = [await jsonOf(petrel('member', 'add', '--dir', dir, '--json'))]
  added.push(await jsonOf(petrel('member', 'add', 'n5', '--dir', dir, '--json')))
  const endpoints = [...founders, ...added.map(({ endpoint }) => endpoint)]
  const anywhere = petrelFor(t, endpoints)
  await untilHealthy(endpoints, 5)
  t.same(await jsonOf(anywhere('member', 'transfer', 'n4', '--json')), { leader: 'n4' })
  await jsonOf(anywhere('member', 'transfer', 'n1', '--json'))

  for (const name of ['n1', 'n2']) {
    const pid = await numberIn(dir, name, 'pid')
    await load.progress()
    await jsonOf(anywhere('member', 'remove', name, '--json'))
    await up.prints(new RegExp(`${name} has been removed`))
    t.equal(await isRunning(pid), false, `${name} has stopped`)
  }
  const { members } = await jsonOf(anywhere('member', 'list', '--json'))
  t.same(
    members.map(({ id, state }) => `${id} ${state}`),
    ['n3 voter', 'n4 voter', 'n5 voter'],
  )

  for (const { id } of members) {
    await jsonOf(anywhere('member', 'transfer', id, '--json'))
    const pid = await numberIn(dir, id, 'pid')
    process.kill(pid, 'SIGTERM')
    await eventually(async () => ![pid, NaN].includes(await numberIn(dir, id, 'pid')))
    await untilHealthy(endpoints, 3)
    await load.progress()
  }
  await load.finish()
  t.equal((await hashesOf(endpoints)).size, 1)
  const removed = await anywhere('serve', '--config', join(dir, 'n1/node.yaml')).result()
  t.match(removed, { status: 0, stdout: /has been removed/ })

  await up.stop()
  const again = anywhere('up', '--dir', dir)
  t.match(
    await again.prints(/ready.*=(.*)\n/),
    [/ready/, endpoints.slice(2).join()],
    'up resumes with the three that stay',
  )
})

t.test(
  'a change that would lose the majority is refused, and a newcomer that never starts costs nothing',
  async (t) => {
    const cluster = await startCluster(t)
    const petrel = petrelFor(t, cluster.endpoints)
    const load = await startLoad(t, cluster.endpoints)
    await cluster.kill('n3')
    const refused = async (message, ...args) =>
      t.match(await petrel('member', ...args).result(), { status: 1, stderr: message })
    await refused(/FORBIDDEN: the rest would have no majority, with no answer from n3/, 'remove', 'n1')
    await refused(/FORBIDDEN: n3 is not a voter that answers/, 'transfer', 'n3')
    await refused(/NOT_FOUND: .*the members are n1, n2, n3/, 'remove', 'n7')
    await refused(/n2 is a member already/, 'add', 'n2', '--dir', cluster.dir)
    await refused(/needs TLS and tokens/, 'add', 'n4=far.invalid', '--dir', cluster.dir)
    await jsonOf(petrel('member', 'add', '--dir', cluster.dir, '--json'))
    await load.progress()
    t.match((await load.client.admin.members()).members[3], { id: 'n4', state: 'joining', voter: false })
    for (const name of ['n4', 'n3']) await jsonOf(petrel('member', 'remove', name, '--json'))
    await load.finish()

    const returned = await petrel('serve', '--config', cluster.node('n3').configFile).result()
    t.match(
      returned,
      { status: 0, stdout: /has been removed/ },
      'a node that was removed while it was down is told to stop',
    )
  },
)
