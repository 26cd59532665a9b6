import t from 'tap'
import { cutPower, restartAll } from '../support/sim.js'
import { gate, ledger, never, untilAborted, setUpWorkflow } from '../support/workflows.js'

const cutOff = ({ host }) => host.block(() => true)
/** Its reports are lost, as if it died just before it sent them. */
const dropping = ({ host }, type) => (host.drops = ({ text }) => text.includes(`"${type}"`))

const OUTAGES = {
  'every node is down': (cluster) => (cutPower(cluster), () => restartAll(cluster)),
  // Log time runs on at the survivor, so the lease ends with the first entry.
  'there is no majority': (cluster) => {
    const down = [cluster.leader, cluster.followers[0]]
    for (const node of down) node.kill()
    return () => down.forEach((node) => node.restart())
  },
}

for (const [outage, begin] of Object.entries(OUTAGES)) {
  for (const transactional of [false, true]) {
    t.test(`${transactional ? 'transactions' : 'tasks'} that finish or go on while ${outage} run once`, async (t) => {
      const task = { transactional, retry: { backoff: 0 } }
      const { cluster, call, worker, start } = await setUpWorkflow({ early: task, late: task })
      const [calls, gates] = [[], { early: gate(), late: gate() }]
      const prepare = ({ task: name, signal }) => (calls.push(name), gates[name].then(() => signal.aborted))
      const handler = transactional
        ? { prepare, commit: () => calls.push('commit'), rollback: () => calls.push('rollback') }
        : prepare
      await worker({ early: handler, late: handler })
      const result = (await start()).result()
      await cluster.until(() => calls.length === 2)
      const end = begin(cluster)
      await cluster.run(15_000)
      gates.early.open()
      await cluster.run(15_000)
      end()
      await cluster.run(15_000)
      gates.late.open()
      t.same((await call(result)).output, { early: false, late: false })
      t.same(calls, ['early', 'late', ...(transactional ? ['commit', 'commit'] : [])])
    })
  }
}

t.test('a worker that dies after journalling done, and returns in time, does not run it again', async (t) => {
  const { cluster, call, worker, start, story, states } = await setUpWorkflow({ a: { recoverWithin: '10s' } })
  let calls = 0
  const first = await worker({ a: () => ++calls }, { journal: 'j' })
  dropping(first, 'task-done')
  const run = await start()
  await cluster.run(100)
  first.host.crash()
  await worker({ a: () => ++calls })
  await cluster.run(8000)
  t.same(await states(), { a: 'recovering' })
  await worker({ a: () => ++calls }, { journal: 'j' })
  t.same([(await call(run.result())).output, calls], [{ a: 1 }, 1])
  t.same(await story('a'), ['started', 'lost', 'adopted', 'done'])
})

t.test('a restarted worker fails what it was running at once, and gives back what it never began', async (t) => {
  const { cluster, call, worker, start, story } = await setUpWorkflow({
    a: { recoverWithin: '1h', retry: { backoff: 0 } },
  })
  const first = await worker({ a: ({ saveProgress }) => saveProgress('half').then(never) }, { journal: 'j' })
  dropping(first, 'save-progress')
  const runs = [await start({}, 'begun')]
  await cluster.run(100)
  cutOff(first)
  runs.push(await start({}, 'unseen'))
  first.host.crash()
  await worker({ a: ({ progress }) => progress }, { journal: 'j' })
  t.match(await call(Promise.all(runs.map((run) => run.result())), 500), [
    { output: { a: 'half' } },
    { output: { a: null } },
  ])
  t.same(await story('a', 'begun'), ['started', 'failed', 'started', 'done'])
  t.same(await story('a', 'unseen'), ['started', 'started', 'done'])
})

t.test('a task is retried elsewhere after its lease, and the late result is refused', async (t) => {
  const { cluster, call, worker, start, view } = await setUpWorkflow({ a: null })
  const finish = gate()
  const first = await worker({ a: () => finish }, { name: 'first' })
  const run = await start()
  await cluster.run(100)
  const [heal, cutAt] = [cutOff(first), cluster.now]
  await worker({ a: () => cluster.now - cutAt > 1500 }, { name: 'second' })
  t.same((await call(run.result())).output, { a: true })
  finish.open('late')
  await cluster.run(100)
  heal()
  await cluster.until(() => first.errors.length > 0)
  t.match(first.errors, [{ code: 'REVOKED', message: /refused: the task has settled/ }])
  t.same((await view()).output, { a: true })
})

t.test('a late result that comes first wins, stops the rerun, and closes an incident', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({ a: null, b: { retry: 1 } })
  const finish = gate()
  const first = await worker({ a: () => finish, b: () => finish })
  const run = await start()
  await cluster.run(100)
  const heal = cutOff(first)
  finish.open('late')
  let rerun
  await worker({ a: (context) => untilAborted((rerun = context)) })
  await cluster.until(() => rerun)
  t.match(await call(admin.incidents()), [{ task: 'b', cause: /lease ended/ }])
  heal()
  t.same((await call(run.result())).output, { a: 'late', b: 'late' })
  await cluster.until(() => rerun.signal.aborted)
  t.same(await call(admin.incidents()), [])
})

t.test('a late result is refused if its data has changed since', async (t) => {
  const { cluster, call, worker, start, view } = await setUpWorkflow({ a: { writes: 'n' }, b: { writes: 'n' } })
  const finish = gate()
  const add = ({ data: { n } }) => n.set((n.get() ?? 0) + 1)
  const first = await worker({ a: (context) => (add(context), finish) })
  await worker({ b: add })
  const run = await start()
  await cluster.run(100)
  const heal = cutOff(first)
  finish.open()
  await cluster.run(5000)
  heal()
  await call(run.result())
  t.match(first.errors, [{ message: /its data has changed/ }])
  t.same((await view()).data, { n: { version: 2, value: 2 } })
})

t.test('a task that holds something is told before its lease lets it go', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({ a: { uses: { lock: 'l' } } })
  let signal
  const first = await worker({ a: (context) => ((signal = context.signal), never()) })
  await start()
  await cluster.until(() => signal)
  cutOff(first)
  await call(admin.lock('l').acquire())
  t.equal(signal.reason.code, 'LEASE_LOST')
})

t.test('stopping finishes the tasks in hand, and the rest go to others with no failure', async (t) => {
  const { cluster, call, worker, start, story } = await setUpWorkflow({ a: { retry: 1 } })
  const finish = gate()
  const first = await worker({ a: () => finish })
  const runs = [await start({}, 'x')]
  await cluster.run(100)
  dropping(first, 'deliveries')
  runs.push(await start({}, 'y'))
  const stopped = first.stop()
  await worker({ a: () => 'second' })
  t.same((await call(runs[1].result(), 500)).output, { a: 'second' })
  finish.open('first')
  await call(stopped)
  t.same(
    [(await call(runs[0].result())).output, await story('a', 'y')],
    [{ a: 'first' }, ['started', 'started', 'done']],
  )
})

const STEPS = ['before prepare', 'prepare', 'task-done', 'before commit', 'commit', 'confirm']

for (const victim of ['the worker, for good', 'the worker, which returns', 'the worker, for a while', 'the leader']) {
  t.test(`a transaction commits once and the rest roll back, losing at each step ${victim}`, async (t) => {
    for (const step of STEPS) {
      const { cluster, call, worker, start, view } = await setUpWorkflow({
        a: { transactional: true, recoverWithin: 500 },
      })
      const store = ledger()
      const resume = gate()
      let reached = false
      const first = await worker({ a: store.handler({ [step]: () => ((reached = true), resume) }) }, { journal: 'j' })
      first.host.drops = ({ text }) => text.includes(`"type":"${step}"`) && (reached = true)
      const run = await start()
      await cluster.until(() => reached)
      if (victim === 'the leader') cluster.leader.kill()
      else if (victim.endsWith('while')) first.host.clock.after(6000, cutOff(first))
      else first.host.crash()
      first.host.drops = () => false
      await worker({ a: store.handler() }, victim.endsWith('returns') ? { journal: 'j' } : {})
      if (victim.endsWith('while')) await cluster.run(5000)
      if (first.host.clock.alive) resume.open()
      const { output } = await call(run.result())
      await cluster.run(5000)
      const expected = [...store.states.keys()].map((attempt) => (attempt === output.a ? 'committed' : 'rolled back'))
      t.same([[...store.states.values()], store.states.get(output.a)], [expected, 'committed'], step)
      t.equal((await view()).tasks.a.rollbacks, 0)
    }
  })
}

t.test('a decision is delivered until it is confirmed, even after a cancel', async (t) => {
  const { cluster, call, worker, start, story, states } = await setUpWorkflow({
    a: { transactional: true, retry: { attempts: 1, backoff: 100 } },
    b: { after: 'a' },
  })
  const store = ledger()
  const prepared = []
  const refuse = (context) => prepared.push(context.prepared) < 4 && Promise.reject(new Error('the store is away'))
  await worker({ a: store.handler({ 'before commit': refuse }), b: () => t.fail('b has run') })
  const run = await start()
  await cluster.until(() => prepared.length === 2)
  await call(run.cancel({ cause: 'enough' }))
  t.match(await call(run.result()), { status: 'cancelled', cause: 'enough' })
  await cluster.run(2000)
  t.same([prepared, [...store.states], await states()], [[1, 1, 1, 1], [[1, 'committed']], { a: 'done', b: 'stopped' }])
  t.same(await story('a'), ['started', 'prepared', 'commit-failed', 'commit-failed', 'commit-failed', 'done'])
})

t.test('every delivery of a commit sees the data that its attempt wrote', async (t) => {
  const { call, worker, start } = await setUpWorkflow({ a: { transactional: true, writes: 'd' } })
  const seen = []
  const commit = ({ data: { d } }) => seen.push([d.version, d.get()]) < 2 && Promise.reject(new Error('again'))
  await worker({ a: { prepare: ({ data }) => data.d.set('new'), commit, rollback: never } })
  await call((await start()).result())
  t.same(seen, [
    [1, 'new'],
    [1, 'new'],
  ])
})

t.test('a worker that stops in an outage which its lease outlasts still delivers its result', async (t) => {
  const { cluster, call, process, start } = await setUpWorkflow({ a: { uses: { lock: 'l' } } })
  const { client, host } = await process(undefined, { ttl: 60_000, retryFor: 1000 })
  const finish = gate()
  const worker = await call(client.work({ a: () => finish }, { onError: () => undefined }))
  const run = await start()
  await cluster.run(100)
  host.drops = () => true
  finish.open('kept')
  await call(worker.stop())
  host.drops = () => false
  t.same((await call(run.result(), 20_000)).output, { a: 'kept' })
})

t.test('once stop has resolved, the cluster knows that the worker has gone', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({ a: null })
  const first = await worker({ a: never })
  dropping(first, 'stop-work')
  first.host.clock.after(300, () => (first.host.drops = () => false))
  await call(first.stop())
  first.host.crash()
  await start()
  await cluster.run(100)
  t.match(await call(admin.backlog()), [{ waiting: 1, running: 0, workers: 0 }])
})

t.test('a transaction whose worker stops in such an outage is committed by another worker', async (t) => {
  const { cluster, call, worker, start } = await setUpWorkflow({ a: { transactional: true } })
  const [store, prepared] = [ledger(), gate()]
  const first = await worker({ a: store.handler({ prepare: () => prepared }) }, { ttl: 60_000 })
  const run = await start()
  await cluster.run(100)
  await worker({ a: store.handler() })
  first.host.drops = () => true
  const stopped = first.stop()
  prepared.open()
  await call(stopped, 30_000)
  first.host.drops = () => false
  t.equal((await call(run.result(), 20_000)).status, 'done')
  t.same([...store.states], [[1, 'committed']])
})
