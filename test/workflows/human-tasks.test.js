import t from 'tap'
import { watch } from '../support/sim.js'
import { setUpWorkflow } from '../support/workflows.js'

const REVIEW = { user: 'nurse', form: { ok: 'boolean', born: 'date', note: 'string?' }, claimFor: '1m' }
const FORM = { ok: true, born: '2024-02-29' }

t.test("two people claim one item and one wins, and a former claimant's completion is refused", async (t) => {
  const { cluster, call, process, start, view } = await setUpWorkflow({ review: REVIEW })
  const run = await start({ patient: 7 })
  const items = []
  for (const node of cluster.followers) items.push(...(await call((await process(node)).client.worklist('nurse'))))
  t.match(items[0], { runId: 'r', task: 'review', form: REVIEW.form, input: { patient: 7 }, output: {} })
  await t.rejects(call(items[0].complete(FORM)), { code: 'INVALID', message: /claim the item first/ })
  const claims = items.map((item, at) => watch(item.claim(`nurse-${at}`)))
  await cluster.run(100)
  t.same(claims.map(({ state, code }) => code ?? state).sort(), ['FORBIDDEN', 'resolved'])
  const [first, second] = claims[0].code ? [1, 0] : [0, 1]
  await cluster.run(60_000)
  await t.rejects(call(items[first].complete(FORM)), { code: 'REVOKED', message: /lapsed/ })
  await call(items[second].claim(`nurse-${second}`))
  await t.rejects(call(items[first].complete(FORM)), { code: 'REVOKED', message: /has claimed it/ })
  await t.rejects(call(items[first].unclaim()), { code: 'REVOKED' })
  for (let repeat = 0; repeat < 2; repeat++) await call(items[second].complete(FORM))
  await t.rejects(call(items[second].complete({ ...FORM, ok: false })), { code: 'REVOKED', message: /it is done/ })
  await t.rejects(call(items[first].complete(FORM)), { code: 'REVOKED' })
  t.same((await call(run.result())).output, { review: FORM })
  t.same(
    (await view()).history.flatMap(({ type, by }) => (by ? `${type} ${by}` : [])),
    [`claimed nurse-${first}`, `lapsed nurse-${first}`, `claimed nurse-${second}`, `done nurse-${second}`],
  )
})

t.test('an invalid form names its field, and keeps the claim', async (t) => {
  const { call, admin, start, view } = await setUpWorkflow({ review: { ...REVIEW, writes: 'chart' } })
  await start()
  const [item] = await call(admin.worklist('nurse'))
  await call(item.claim('ann'))
  for (const [form, message] of [
    [{ born: FORM.born }, /"ok" is missing/],
    [{ ...FORM, ok: 'yes' }, /"ok" must be true or false/],
    [{ ...FORM, born: '1900-02-29' }, /"born" must be a date as YYYY-MM-DD/],
    [{ ...FORM, born: [FORM.born] }, /"born" must be a date/],
    [{ ...FORM, notes: '' }, /unknown field "notes"; did you mean "note"/],
    [[], /expected a map/],
  ])
    await t.rejects(call(item.complete(form)), { code: 'INVALID', message })
  item.data.chart.set(['seen'])
  await call(item.complete(FORM))
  t.match(await view(), { status: 'done', data: { chart: { version: 1, value: ['seen'] } } })
})

t.test('a worklist is pushed live, across a failover, and an item that times out goes to the alternate', async (t) => {
  const { cluster, call, admin, process, start } = await setUpWorkflow({
    review: { ...REVIEW, timeout: '1m', alternate: 'escalate' },
    escalate: { user: 'doctor' },
  })
  const lists = []
  const { client } = await process()
  const stop = client.watchWorklist('nurse', (items) =>
    lists.push(items.map((one) => `${one.runId}:${one.claimedBy}`).join()),
  )
  const item = admin.workItem('r', 'review', 'ann')
  for (const step of [start, () => cluster.leader.kill(), () => call(item.claim()), () => call(item.unclaim())]) {
    await cluster.run(1000)
    await step()
  }
  await cluster.run(60_000)
  stop()
  await start({}, 'unseen')
  await cluster.run(1000)
  t.same(lists, ['', 'r:null', 'r:ann', 'r:null', ''])
  t.match(await call(admin.worklist('doctor')), [{ runId: 'r', task: 'escalate' }])
})

t.test('an admin reassigns an item, and the history names who did', async (t) => {
  const { call, admin, process, start, view } = await setUpWorkflow({ a: { user: 'clerk' } })
  const clerk = async (name) => {
    const { secret } = await call(admin.admin.createToken(name, { kind: 'client', prefixes: ['w'], roles: ['clerk'] }))
    return (await process(undefined, { token: secret })).client
  }
  const [first, second] = [await clerk('first'), await clerk('second')]
  const run = await start()
  await call(first.workItem('r', 'a', 'ann').claim())
  await t.rejects(call(second.reassign('r', 'a', 'bob')), { code: 'FORBIDDEN' })
  await call(admin.reassign('r', 'a', 'bob', { by: 'eve' }))
  await t.rejects(call(first.workItem('r', 'a', 'ann').complete()), { code: 'REVOKED', message: /"bob" has claimed/ })
  await t.rejects(call(first.workItem('r', 'a', 'ann').claim()), { code: 'FORBIDDEN' })
  await call(second.workItem('r', 'a', 'bob').claim())
  await t.rejects(call(first.workItem('r', 'a', 'bob').complete()), { code: 'REVOKED' }, 'the claim has a token now')
  await call(second.workItem('r', 'a', 'bob').complete({ ok: true }))
  t.same((await call(run.result())).output, { a: { ok: true } })
  t.match(
    (await view()).history.filter(({ type }) => type === 'reassigned'),
    [{ task: 'a', by: 'eve', to: 'bob' }],
  )
  await t.rejects(call(admin.reassign('r', 'a', 'ann')), { code: 'REVOKED' })
})
