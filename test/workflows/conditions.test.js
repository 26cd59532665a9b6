import t from 'tap'
import { setUpCluster } from '../support/messaging.js'
import { rawClients } from '../support/reads.js'
import { setUpWorkflow } from '../support/workflows.js'

const REFUND = {
  approve: { when: 'input.price * input.quantity > 100', user: 'manager', form: { ok: 'boolean' } },
  pay: { after: 'approve', join: 'settled' },
}
const NEEDS_UPGRADE = { code: 'INVALID', message: /needs cluster version 2.*petrel upgrade/ }

t.test('a refund of 3 × 499.99 goes to the manager, and one that cannot be judged goes to a person', async (t) => {
  const { cluster, call, admin, worker, start, states, view, story } = await setUpWorkflow(REFUND)
  const paid = []
  await worker({ pay: ({ runId }) => void paid.push(runId) })
  await start({ price: 499.99, quantity: 3 }, 'large')
  await start({ price: 9.99, quantity: 3 }, 'small')
  await start({ price: '499.99', quantity: 3 }, 'text')
  await start({ quantity: 3 }, 'missing')
  await start({ price: null, quantity: 3 }, 'null')
  await cluster.run(200)
  t.same(paid, ['small'])
  t.same(await states('large'), { approve: 'offered', pay: 'waiting' })
  t.same(await states('text'), { approve: 'incident', pay: 'waiting' })
  const incidents = await call(admin.incidents())
  t.match(incidents, [
    { runId: 'text', task: 'approve', kind: 'condition', cause: 'input.price is the text "499.99"' },
    { runId: 'missing', kind: 'condition', cause: 'input has no key "price"' },
    { runId: 'null', kind: 'condition', cause: 'input.price is null' },
  ])
  await call(incidents[0].retry())
  await call(incidents[1].skip({ by: 'ann' }))
  await call(incidents[2].fail())
  await cluster.run(200)
  t.same([paid, await call(admin.incidents())], [['small', 'missing'], []])
  t.same(await story('approve', 'text'), ['incident', 'retried', 'offered'])
  const { status, history } = await view('missing')
  t.match([status, history.find(({ type }) => type === 'skipped')], ['done', { task: 'approve', by: 'ann' }])
  t.match(await view('null'), { status: 'failed', cause: /input\.price is null/ })
  await t.rejects(call(incidents[1].skip()), { code: 'NOT_FOUND' })
})

t.test("skipping needs the task's role, and is not for a task that has failed", async (t) => {
  const { cluster, call, admin, process, worker, start } = await setUpWorkflow({ ...REFUND, other: { retry: 1 } })
  await worker({ other: () => Promise.reject(new Error('no')) })
  await start({})
  await cluster.run(200)
  const { secret: token } = await call(
    admin.admin.createToken('clerk', { kind: 'client', prefixes: ['w'], roles: ['clerk'] }),
  )
  const { client } = await process(undefined, { token })
  const [condition, attempts] = await call(client.incidents())
  await t.rejects(call(condition.skip()), { code: 'FORBIDDEN' })
  t.equal(attempts.kind, 'attempts')
  await t.rejects(call(attempts.skip()), { code: 'INVALID', message: /only a task whose condition/ })
})

t.test('a name that cannot be evaluated makes an incident, and does not hand the task to its alternate', async (t) => {
  const { cluster, call, admin, start, states } = await setUpWorkflow({
    approve: { user: 'manager', uses: { lock: { cel: '"t-" + input.tenant' } }, alternate: 'wave_through' },
    wave_through: null,
  })
  await start({})
  await cluster.run(100)
  t.same(await states(), { approve: 'incident', wave_through: 'waiting' })
  t.match(await call(admin.incidents()), [{ cause: /^uses: .*input has no key "tenant"/ }])
})

t.test('a run starts only with an input that fits the schema, and an id stands for one input', async (t) => {
  const input = { price: 'number', quantity: 'integer', 'gift-note': 'string?' }
  const { call, admin, start } = await setUpWorkflow(REFUND, { input })
  for (const [given, message] of [
    [{ price: '499.99', quantity: 3 }, 'input.price must be a number, but it is the text "499.99"'],
    [{ price: 1, quantity: 1.5 }, 'input.quantity must be a whole number, but it is 1.5'],
    [{ quantity: 3 }, 'input.price must be a number, but it is missing'],
    [{ prise: 1, quantity: 3 }, /input\.prise is not declared.*did you mean "price"/],
    [{ price: 1, quantity: 3, 'gift-note': [] }, 'input["gift-note"] must be text, but it is a list'],
    [[], 'input must be a map, but it is a list'],
  ])
    await t.rejects(start(given), { code: 'INVALID', message })
  t.same(await call(admin.listRuns()), [])
  const { number } = await start({ price: 1, quantity: 3 })
  t.equal((await start({ quantity: 3, price: 1 })).number, number)
  await t.rejects(start({ price: 2, quantity: 3 }), { code: 'INVALID', message: /another input/ })
})

t.test('version 1 refuses what is new, and the upgrade protects the runs that began before it', async (t) => {
  const { cluster, call, admin } = await setUpCluster({ version: 1 })
  const after = (when) => ({ workflow: 'new', tasks: { a: {}, b: { after: 'a', when } } })
  const novelties = [
    { workflow: 'new', input: { n: 'number' }, tasks: { a: null } },
    ...['has(input.n)', 'double(input.n) > 1', 'skipped.a', '"a" in output', 'input.n > 3 * 0.5'].map(after),
  ]
  for (const workflow of novelties) await t.rejects(call(admin.deployWorkflow(workflow)), NEEDS_UPGRADE)
  const deploy = { type: 'deploy', definition: JSON.stringify(novelties[1]), validated: true }
  for (const operation of [deploy, { type: 'resolve-incident', incident: 1, as: 'skip' }]) {
    const [raw] = await rawClients(cluster, 1)
    raw.send({ type: 'open', ttl: 9000, tag: 0 })
    await cluster.run(50)
    raw.send({ type: 'batch', lease: raw.of('opened')[0].lease, seq: 0, ack: 0, operations: [operation] })
    await cluster.run(50)
    t.match(raw.of('error'), [{ error: NEEDS_UPGRADE }])
  }

  const tasks = { ...REFUND, enter: { user: 'clerk' }, approve: { ...REFUND.approve, after: 'enter' } }
  await call(admin.deployWorkflow({ workflow: 'w', tasks }))
  const prices = { before: 499.99, large: 499.99, text: '499.99' }
  for (const [id, price] of Object.entries(prices))
    await call(admin.startRun('w', { id, input: { price, quantity: 3 } }))
  async function approvalOf(id) {
    const item = admin.workItem(id, 'enter', 'ann')
    await call(item.claim())
    await call(item.complete())
    return (await call(admin.getRun(id))).tasks.approve.state
  }
  t.equal(await approvalOf('before'), 'skipped', 'version 1 does what the first release does')
  await call(admin.admin.upgrade())
  t.same([await approvalOf('large'), await approvalOf('text')], ['offered', 'incident'])
  for (const workflow of novelties) await call(admin.deployWorkflow(workflow))
})
