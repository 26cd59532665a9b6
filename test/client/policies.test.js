import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { watch } from '../support/sim.js'
import { setUpWorkflow } from '../support/workflows.js'

t.test('quotas, superseding and cancelling need cluster version 2', async (t) => {
  const cluster = new SimCluster({ version: 1 })
  await cluster.elected()
  const client = await cluster.connect()
  const calls = [
    () => client.setQuota('semaphore/*', { permits: 1 }),
    () => client.unsetQuota('semaphore/*'),
    () => client.cancelWaiter('lock/a', '1/1'),
    () => client.semaphore('s').acquire(),
    () => client.lock('a').acquire({ supersede: 'k' }),
  ]
  for (const call of calls) await t.rejects(cluster.await(call()), { code: 'INVALID', message: /petrel upgrade/ })
})

t.test("a tenant's token can neither change quotas nor end another token's waits", async (t) => {
  const { cluster, call, admin, process } = await setUpWorkflow({ a: {} })
  const tenant = async (name) => {
    const { secret } = await call(admin.admin.createToken(name, { kind: 'client', prefixes: ['t-'] }))
    return (await process(undefined, { token: secret })).client
  }
  const [one, two] = [await tenant('one'), await tenant('two')]
  await call(admin.setQuota('semaphore/t-*', { permits: 1 }))
  await call(admin.setQuota('rate/other', { limit: 5, per: '1m' }))
  await t.rejects(call(admin.setQuota('semaphore/*-1', { permits: 1 })), {
    code: 'INVALID',
    message: /only at its end/,
  })
  await t.rejects(call(admin.setQuota('semaphore/*', { permits: 0 })), { code: 'INVALID' })
  await t.rejects(call(one.setQuota('semaphore/t-1', { permits: 9 })), { code: 'FORBIDDEN' })
  const visible = { pattern: 'semaphore/t-*', permits: 1 }
  t.same(await call(admin.listQuotas()), [{ pattern: 'rate/other', limit: 5, per: 60_000 }, visible])
  t.same(await call(one.listQuotas()), [visible])

  await call(admin.semaphore('t-1').acquire())
  const waits = []
  for (const client of [one, two, one]) {
    waits.push(watch(client.semaphore('t-1').acquire({ supersede: 'k' })))
    await cluster.run(200)
  }
  const [ofTwo, ofOne] = (await call(one.getSession('semaphore/t-1'))).waiters
  await t.rejects(call(one.cancelWaiter('semaphore/t-1', ofTwo.id)), { code: 'FORBIDDEN' })
  await call(one.cancelWaiter('semaphore/t-1', ofOne.id))
  await cluster.run(200)
  t.same(
    waits.map(({ code }) => code),
    ['SUPERSEDED', undefined, 'REVOKED'],
  )
})

t.test("a workflow's task waits beyond maxWaiters, and cancelling its wait fails the attempt", async (t) => {
  const { call, admin, worker, start, sleep, view } = await setUpWorkflow({ a: { uses: { semaphore: 's' } } })
  await call(admin.setQuota('semaphore/s', { permits: 1, maxWaiters: 0 }))
  await call(admin.semaphore('s').acquire())
  await worker({ a: () => 1 })
  await start()
  await call(sleep(200))
  const [{ id }] = await call(admin.listWaits())
  await call(admin.cancelWaiter('semaphore/s', id))
  t.match(JSON.stringify((await view()).history), /an operator cancelled the wait/)
})
