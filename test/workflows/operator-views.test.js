import t from 'tap'
import { missingFeatureOf } from '#src/api/version-gate.js'
import { OperatedMachine } from '../support/operated-machine.js'

const ADMIN = { kind: 'admin' }
const itemsOf = (listing) => [...listing([])].flatMap((entry) => entry.items())
const incidentsOf = (m) => itemsOf(m.machine.workflows.views.listIncidents(ADMIN, { after: 0 }))

t.test('a task that can no longer begin is not shown as waiting', async (t) => {
  const m = new OperatedMachine({
    a: { undo: 'u' },
    b: { after: 'a', alternate: 'x' },
    c: { after: 'b' },
    x: {},
    u: {},
  })
  m.start()
  m.drain(m.worker(['a']))
  t.same(m.states(), { a: 'done', b: 'queued', c: 'waiting', x: 'waiting', u: 'waiting' })
  m.must({ type: 'cancel-run', id: 'r' })
  t.same(m.states(), { a: 'done', b: 'stopped', c: 'stopped', x: 'skipped', u: 'queued' })
  m.drain(m.worker(['u']))
  t.same(m.states(), { a: 'undone', b: 'stopped', c: 'stopped', x: 'skipped', u: 'done' })
})

t.test('a task that is retrying says when its next attempt begins', async (t) => {
  const m = new OperatedMachine({ a: { retry: { backoff: '1m' } } })
  m.start()
  const worker = m.worker(['a'], { ttl: 600_000 })
  worker.fail(worker.take()[0])
  t.match(m.view().tasks.a, { state: 'retrying', retryAt: m.view('r', 'history').at(-1).at + 60_000 })
  m.settle(60_000)
  t.equal(m.view().tasks.a.retryAt, undefined)
})

t.test('runs can be listed by their incidents, and each resolution records its reason', async (t) => {
  const m = new OperatedMachine({ a: { when: 'input.n > 1' }, b: {} })
  const ways = ['retry', 'skip', 'complete', 'fail']
  for (const id of ways) m.start(id)
  m.start('sound', { n: 2 })
  const listed = () => itemsOf(m.machine.workflows.views.listRuns(ADMIN, { status: 'incident' })).map(({ id }) => id)
  t.same(listed(), ways.toReversed())
  for (const { id: incident, runId: as } of incidentsOf(m)) {
    const operation = { type: 'resolve-incident', incident, as, by: 'ann', cause: `I chose to ${as}` }
    t.match(missingFeatureOf(operation, 1), { version: 2 })
    m.must(operation)
    t.match(m.view(as, 'history').find(({ by }) => by === 'ann').cause, `I chose to ${as}`)
  }
  t.same(listed(), [])
})

t.test("a form's required text must not be blank", async (t) => {
  const form = { name: 'string', note: 'string?' }
  const m = new OperatedMachine({ a: { user: 'clerk', form }, b: { user: 'clerk', form, when: 'input.n > 1' } })
  m.start()
  const item = { run: 'r', task: 'a', by: 'ann' }
  m.must({ type: 'claim', ...item })
  const [{ id: incident }] = incidentsOf(m)
  for (const operation of [
    { type: 'complete', ...item },
    { type: 'resolve-incident', incident, as: 'complete' },
  ]) {
    for (const name of ['', ' \t\u00a0']) {
      const { error } = m.admin.do({ ...operation, output: JSON.stringify({ name }) })
      t.match(error, { code: 'INVALID', message: /"name" is required, and must not be blank/ })
    }
    m.must({ ...operation, output: '{"name":" x","note":""}' })
  }
  t.equal(m.view().status, 'done')
})
