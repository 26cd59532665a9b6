import t from 'tap'
import { setUpWorkflow, untilAborted } from '../support/workflows.js'

async function setUp(tasks, childTasks) {
  const parts = await setUpWorkflow({ unused: {} })
  const { call, admin } = parts
  await call(admin.deployWorkflow({ workflow: 'round', tasks: childTasks }))
  await call(admin.deployWorkflow({ workflow: 'w', tasks }))
  return { ...parts, children: () => call(admin.listRuns({ workflow: 'round' })) }
}

t.test('a loop of several steps is a repeated child, and its ended children do not pile up', async (t) => {
  const { call, worker, start, children } = await setUp(
    { loop: { run: 'round', until: 'output.loop.check.isGood', every: 0 } },
    { draft: {}, check: { after: 'draft' } },
  )
  const keys = new Set()
  await worker({ draft: ({ key }) => keys.add(key).size, check: ({ output }) => ({ isGood: output.draft === 20 }) })
  const { output } = await call((await start()).result())
  t.same(output, { loop: { draft: 20, check: { isGood: true } } })
  t.equal((await children()).length, 1)
})

t.test('the timeout of a repetition cancels the child that is under way, and then the alternate runs', async (t) => {
  const { call, worker, start, children } = await setUp(
    { loop: { run: 'round', until: 'output.loop.step', every: 0, timeout: '5s', alternate: 'instead' }, instead: {} },
    { step: {} },
  )
  let count = 0
  await worker({ step: (context) => (++count < 3 ? false : untilAborted(context)), instead: () => 'gave up' })
  t.same((await call((await start()).result())).output, { loop: 'gave up' })
  t.same([count, (await children())[0].status], [3, 'cancelled'])
})

t.test('a repeated child that ends as soon as it starts stops at maxRepeats', async (t) => {
  const { cluster, start, view } = await setUp(
    { loop: { run: 'round', until: 'has(output.loop.step)', every: 0, maxRepeats: 50 } },
    { step: { when: 'input.isWanted' } },
  )
  await start({ isWanted: false })
  await cluster.until(() => cluster.reference.workflows.views.counts().incidents === 1)
  t.match((await view()).tasks.loop, { state: 'incident', repeat: { iteration: 51, previous: {} } })
})
