import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

t.test('a run is undone, shown and restarted on the command line and over HTTP', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const [api, client] = [apiOf(endpoints[0]), await clientOf(t, endpoints)]
  const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
  const tasks = { charge: { undo: 'refund' }, ship: { after: 'charge', retry: 1 }, refund: { retry: 1 } }
  await client.deployWorkflow({ workflow: 'order', uses: { lock: 'ann' }, tasks })
  const fails = () => Promise.reject(new Error('no'))
  let failures = 2
  const handlers = { charge: ({ runFence }) => runFence, ship: () => (failures-- > 0 ? fails() : 1), refund: fails }
  await client.work(handlers, { onError: () => undefined })
  const lock = await client.lock('ann').acquire()
  const run = await client.startRun('order', { id: 'r' })
  t.match((await petrel('run', 'show', 'r')).stdout, /acquiring[^]*waits for lock\/ann; see: petrel why r/)
  t.match((await petrel('why', 'r')).stdout, /"r"/)
  await lock.release()
  const failAt = async (task) => {
    const find = async () => (await client.incidents()).find((incident) => incident.task === task)
    await (await eventually(find)).fail()
  }
  await failAt('ship')
  await failAt('refund')
  t.match(await petrel('run', 'wait', 'r'), { status: 1, stdout: /not undone: charge/ })
  t.match(await petrel('run', 'restart', 'r'), { status: 0, stdout: 'run r is restarted' })
  await failAt('ship')
  await failAt('refund')
  t.same((await run.result()).notUndone, ['charge'])
  t.match((await api('POST /v1/runs/r/restart', { by: 'ann' })).outcome, /^20[04]$/)
  const { status, output } = await run.result()
  t.equal(status, 'done')
  t.ok(output.charge > lock.fence, "the handler has read the fence of its run's grant")
})
