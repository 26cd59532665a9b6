import t from 'tap'
import { deploy, work } from '../support/fillers.js'
import { lock, MachineDriver } from '../support/machine-driver.js'
import { setUpWorkflow } from '../support/workflows.js'

/** Starts a run whose first task is `poll`, with one worker whose reports the test makes. */
function drive(poll, others) {
  const driver = new MachineDriver()
  driver.do(deploy('w', { poll: { until: 'output.poll.ready', every: '1s', ...poll }, ...others }))
  driver.do({ type: 'start-run', workflow: 'w', id: 'r', input: '{}' })
  const [worker, registration] = [driver.client({ ttl: 3_600_000 }), work('worker', ['poll'], 4)]
  worker.do(registration)
  const run = () => driver.machine.workflows.views.getRun('r')
  const task = () => run().tasks[0]
  const current = () => {
    const { row } = run().jobOf(run().taskPlans[0])
    return [row.run, row.stage, row.fence]
  }
  const tell = (type, attempt, rest) => worker.do({ type, identity: registration.identity, attempt, ...rest })
  const report = (output, attempt = current()) => tell('task-done', attempt, { output: JSON.stringify(output) }).verdict
  const resolve = (as, output) => driver.do({ type: 'resolve-incident', incident: task().incident.id, as, output })
  return { driver, run, task, current, tell, report, resolve }
}

t.test('each iteration has its own key and attempts, and successors see only the last output', async (t) => {
  const { call, worker, start, view, cluster } = await setUpWorkflow({
    poll: { until: 'output.poll >= input.goal', every: '10s', retry: { attempts: 2, backoff: 1 } },
    after: { after: 'poll' },
  })
  const seen = []
  await worker({
    poll: ({ key, iteration, attempt, output }) => {
      seen.push({ key, facts: [iteration, attempt, output.poll] })
      if (attempt === 1) throw new Error('the first attempt fails')
      return iteration
    },
    after: ({ output }) => output,
  })
  const run = await start({ goal: 3 })
  await cluster.until(() => cluster.reference.workflows.views.getRun('r')?.tasks[0].repeat.iteration === 2)
  const { tasks, output, history } = await view()
  const repeat = { iteration: 2, previous: 1, nextAt: history.at(-1).at + 10_000, timeoutAt: null }
  t.same([tasks.poll.state, tasks.poll.repeat, tasks.after.state, output], ['repeating', repeat, 'waiting', {}])
  t.same((await call(run.result())).output, { poll: 3, after: { poll: 3 } })
  t.same(
    seen.map(({ facts }) => facts),
    [1, 2, 3].flatMap((iteration) => [1, 2].map((attempt) => [iteration, attempt, iteration - 1 || undefined])),
  )
  const keys = seen.map(({ key }) => key)
  t.same(
    keys.map((key) => keys.indexOf(key)),
    [0, 0, 2, 2, 4, 4],
  )
})

t.test('the state does not grow with the repeats, and what the task uses is free between them', async (t) => {
  const { driver, report, task } = drive({ uses: { lock: 'a' } })
  const sizes = new Set()
  for (let at = 0; at < 200; at++) {
    report({ ready: false })
    if (at > 0) sizes.add(`${driver.machine.workflows.components.memory.usedBy('runs')} ${task().history.length}`)

    driver.elapse(1000)
  }
  t.same([sizes.size, task().repeat.iteration], [1, 201])
  driver.request([lock('a')], 'client')
  t.same(driver.holdersOf('lock/a'), ['r/poll'])
  report({ ready: false })
  t.same(driver.holdersOf('lock/a'), ['client'])
})

t.test('a late result of an earlier iteration is never adopted', async (t) => {
  const { driver, current, tell, report, task } = drive({ retry: { backoff: 1 } })
  const loser = current()
  // Registering again without the attempt makes the cluster give it up, but leaves it adoptable.
  const again = driver.client({ ttl: 3_600_000 })
  again.do(work('worker', ['poll'], 4))
  const winner = current()
  t.not(winner[2], loser[2])
  report({ ready: false })
  t.equal(report({ ready: true }, loser), 'refused')
  driver.elapse(1000)
  report({ ready: false })
  driver.elapse(1000)
  t.equal(report({ ready: true }, loser), 'refused')
  t.equal(report({ ready: true }, winner), 'accepted', 'a winner that repeats its report is not told to roll back')
  t.equal(tell('task-failed', winner, { cause: 'late' }).verdict, 'accepted')
  t.match(task(), { state: 'active', output: null, failures: 0, repeat: { iteration: 3 } })
})

t.test('a transaction commits each iteration before the next begins', async (t) => {
  const { driver, run, current, tell, report, task } = drive({ transactional: true, timeout: '10s' })
  const first = current()
  t.equal(report({ ready: false }), 'commit')
  driver.elapse(2000)
  t.same([task().state, run().jobs.length], ['committing', 1])
  tell('confirm', first)
  driver.elapse(1000)
  const second = current()
  t.equal(report({ ready: true }), 'commit')
  t.equal(report({ ready: false }, first), 'accepted')
  driver.elapse(20_000)
  t.equal(task().state, 'committing', 'the timeout does not interrupt a commit')
  tell('confirm', second)
  t.equal(run().row.status, 'done')
})

t.test('a worker is told that its outcome is unknown once too many later attempts have failed', async (t) => {
  const { driver, current, tell, report } = drive({ retry: { attempts: 100, backoff: 0 } })
  const winner = current()
  report({ ready: false })
  driver.elapse(1000)
  for (let count = 0; count < 20; count++) {
    tell('task-failed', current(), { cause: 'not now' })
    driver.elapse(1)
  }
  report({ ready: false })
  t.equal(report({ ready: false }, winner), 'forgotten')
})

t.test('maxRepeats ends in an incident, whose retry gets all the repeats again under new keys', async (t) => {
  const { driver, run, report, task, resolve } = drive({ maxRepeats: 2 })
  for (const iteration of [3, 5]) {
    report({ ready: false })
    driver.elapse(1000)
    report({ ready: false })
    t.match(task(), { state: 'incident', incident: { cause: /maxRepeats \(2\)/ }, repeat: { iteration } })
    if (iteration === 3) resolve('retry')
  }
  resolve('complete', '{"ready":false}')
  t.same(run().outputsOf(run().taskPlans), { poll: { ready: false } }, 'an output given by hand is final')
})

t.test('the timeout bounds the whole repetition, whatever its job is waiting for', async (t) => {
  for (const every of ['1s', '1h']) {
    const { driver, run, current, report, task } = drive({ every, timeout: '5s', alternate: 'b' }, { b: { user: 'u' } })
    report({ ready: false })
    driver.elapse(4999)
    const last = current()
    t.equal(task().state, 'active')
    driver.elapse(1)
    t.match(task().history.at(-1), { type: 'failed', cause: 'until did not become true within the timeout of 5s' })
    if (every === '1s') t.equal(report({ ready: false }, last), 'refused')
    t.same([task().state, run().tasks[1].state], ['replaced', 'active'])
  }
})

t.test('a condition that cannot be evaluated opens an incident, and keeps the output', async (t) => {
  const { run, report, task } = drive({ alternate: 'b' }, { b: {} })
  t.equal(report({ other: 1 }), 'accepted')
  t.match(task(), {
    incident: { kind: 'until', cause: /^until: .*cannot be evaluated/ },
    repeat: { previous: '{"other":1}' },
  })
  t.equal(run().tasks[1], undefined)
})

t.test("a person's task is offered again, and repeating a completion is harmless", async (t) => {
  const { call, admin, start, sleep } = await setUpWorkflow({
    review: { user: 'editor', form: { ok: 'boolean' }, until: 'output.review.ok' },
  })
  const run = await start()
  const [first] = await call(admin.worklist('editor'))
  await call(first.claim('ann'))
  await call(first.complete({ ok: false }))
  await call(first.complete({ ok: false }))
  await call(sleep(100))
  const [second] = await call(admin.worklist('editor'))
  t.match(second, { iteration: 2, claimedBy: null, output: { review: { ok: false } } })
  await t.rejects(call(first.complete({ ok: true })), { code: 'REVOKED' })
  await call(second.claim('ann'))
  await call(second.complete({ ok: true }))
  t.same((await call(run.result())).output, { review: { ok: true } })
})

t.test('keys that do not fit a repetition are refused', async (t) => {
  const { call, admin } = await setUpWorkflow({ a: {} })
  for (const [task, message] of [
    [{ every: '1s' }, /every: it needs until/],
    [{ maxRepeats: 2 }, /maxRepeats: it needs until/],
    [{ until: 'output.task', every: 'often' }, /expected a duration/],
    [{ until: 'output.task', forEach: 'input.items' }, /child workflow/],
    [{ until: 'output.other' }, /does not come before/],
    [{ until: 'output.task.okay', user: 'u', form: { ok: 'boolean' } }, /unknown field "okay"/],
    [{ until: 'output.task', when: 'output.task' }, /does not come before/],
  ])
    await t.rejects(call(admin.deployWorkflow({ workflow: 'bad', tasks: { task, other: {} } })), { message })
})
