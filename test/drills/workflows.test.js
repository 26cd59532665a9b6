import { readdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { apiOf, leaseOn } from '../support/http.js'
import { clientOf, isRunning, petrelFor, spawnFor, startCluster } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const cluster = await startCluster(t)
const { endpoints } = cluster
const client = await clientOf(t, endpoints)
const WORKER = [process.execPath, 'test/support/task-worker.js']

/** A workflow of its own, and workers that serve only that. */
async function scene(t, workflow, tasks) {
  await client.deployWorkflow({ workflow, tasks })
  const folder = await temporaryFolder(t)
  const store = join(folder, 'store')
  const envOf = (name) => ({
    ...process.env,
    PETREL_ENDPOINTS: endpoints.join(),
    PETREL_INSTANCE: name,
    WORKFLOW: workflow,
  })
  return {
    folder,
    envOf,
    start: (input) => client.startRun(workflow, { input }),
    steps: async () => (await readFile(store, 'utf8')).trim().split('\n'),
    /** Its journal's log has the entry as plain text. */
    async journalled(state) {
      const logs = async () => (await readdir(join(folder, 'j'))).filter((name) => name.endsWith('.log'))
      const read = async () => Promise.all((await logs()).map((name) => readFile(join(folder, 'j', name), 'latin1')))
      await eventually(async () => (await read()).join().includes(`"state":"${state}"`))
    },
    async worker(name, journal = 'j') {
      const child = new Child([...WORKER, join(folder, journal), store], { env: envOf(name) })
      t.teardown(() => child.stop('SIGKILL'))
      await child.prints(/working/)
      return child
    },
  }
}

t.test('tasks finish while every node is down, one worker is then killed, and each handler has run once', async (t) => {
  const sides = []
  for (const name of ['stays', 'killed']) {
    const side = await scene(t, name, { plain: { recoverWithin: '1m' } })
    const first = await side.worker('first')
    const result = (await side.start({ pause: 'plain' })).result()
    await first.prints(/plain 1/)
    sides.push({ ...side, first, result })
  }
  await Promise.all(cluster.nodes.map(({ name }) => cluster.kill(name)))
  for (const { first, journalled } of sides) {
    first.process.kill('SIGUSR2')
    await journalled('done')
  }
  await sides[1].first.stop('SIGKILL')
  await Promise.all(cluster.nodes.map(({ name }) => cluster.serve(name)))
  await sides[1].worker('rival', 'other')
  await eventually(async () => (await client.backlog()).some((line) => line.workflow === 'killed' && line.waiting))
  await sides[1].worker('second')
  for (const { result, steps } of sides)
    t.same([(await result).output, await steps()], [{ plain: { attempt: 1 } }, ['plain 1']])
})

t.test('with the cluster whole', async (t) => {
  t.jobs = 3

  t.test("a paused worker's task is retried elsewhere, and its late result is refused", async (t) => {
    const { worker, start, folder } = await scene(t, 'paused', { plain: null })
    const first = await worker('first')
    await t.rejects(client.work({ x: () => 1 }, { journal: join(folder, 'j') }), {
      message: /in use by another worker/,
    })
    const run = await start({ pause: 'plain' })
    await first.prints(/plain 1/)
    first.process.kill('SIGSTOP')
    await worker('second', 'other')
    t.same((await run.result()).output, { plain: { attempt: 2 } })
    for (const signal of ['SIGUSR2', 'SIGCONT']) first.process.kill(signal)
    await first.prints(/was refused: the task has settled/)
    t.equal(await first.stop(), 'SIGTERM')
  })

  t.test('a transaction commits one attempt, with its worker killed at each step', async (t) => {
    const stories = {
      'before prepare': ['rollback 1', 'prepare 2', 'commit 2'],
      prepare: ['prepare 1', 'rollback 1', 'prepare 2', 'commit 2'],
      'before commit': ['prepare 1', 'commit 1'],
      commit: ['prepare 1', 'commit 1', 'commit 1'],
    }
    for (const [kill, story] of Object.entries(stories)) {
      const { worker, start, steps } = await scene(t, kill, { booked: { transactional: true } })
      const first = await worker('first')
      const run = await start({ kill })
      await first.exited
      await worker('second')
      await run.result()
      t.same(await steps(), story, kill)
    }
  })

  t.test('the watchdog starts a worker on need, restarts it in recovery, and stops it when idle', async (t) => {
    const { start, folder, envOf } = await scene(t, 'watched', { watched: { when: 'true' } })
    const script = `const client = await (await import('petrel')).connect()
      await client.work({ watched: () => process.env.PETREL_RECOVERY ? process.pid : process.exit(3) }, { journal: process.argv[1] })`
    const command = [process.execPath, '--input-type=module', '-e', script, join(folder, 'j')]
    const watchdog = spawnFor(t, [...PETREL, 'watchdog', '--tasks', 'watched, other', '--', ...command], {
      env: envOf('w'),
    })
    await watchdog.prints(/watching/)
    t.notMatch(watchdog.stdout, /started/)
    const { output } = await (await start()).result()
    await watchdog.prints(/it is not needed/)
    await eventually(async () => !(await isRunning(output.watched)))
    t.same(watchdog.stdout.match(/"recovery":\w+/g), ['"recovery":false', '"recovery":true'])
  })

  t.test('the command line takes a run from its file to its end', async (t) => {
    const file = join(await temporaryFolder(t), 'w.yaml')
    const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
    await writeFile(file, 'workflow: cli\ntasks:\n  ask: { user: clerk, form: { n: integer } }\n  do: { after: ask }\n')
    t.match(await petrel('workflow', 'deploy', file), { stdout: 'workflow cli is at version 1\n' })
    await petrel('run', 'start', 'cli', '--id', 'a\u001b', '--input', '{"k":1}')
    t.match(await petrel('worklist', 'list', 'clerk'), { stdout: /a\\u001b +ask +cli +- +n: integer/ })
    await petrel('worklist', 'claim', 'a\u001b', 'ask', '--by', 'ann')
    await client.work(
      { do: () => Promise.reject(Object.assign(new Error('no'), { name: 'NonRetryableError' })) },
      { onError: () => 0 },
    )
    await petrel('worklist', 'complete', 'a\u001b', 'ask', '{"n":2}', '--by', 'ann')
    const { id } = await eventually(async () => (await client.incidents()).find(({ task }) => task === 'do'))
    await petrel('incident', 'complete', `${id}`, '"by hand"', '--by', 'operator')
    t.match(await petrel('run', 'wait', 'a\u001b'), {
      status: 0,
      stdout: /done\n {2}ask: \{"n":2\}\n {2}do: "by hand"/,
    })
    const { history } = JSON.parse((await petrel('run', 'show', 'a\u001b', '--json')).stdout)
    t.same(
      history.flatMap(({ type, by }) => (type === 'done' ? (by ?? []) : [])),
      ['ann', 'operator'],
    )
    t.ok(
      history.every(({ at }) => Math.abs(at - Date.now()) < 600_000),
      'events are dated by the wall clock',
    )
  })

  t.test('a task whose condition cannot be evaluated is skipped from the command line, and over HTTP', async (t) => {
    const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
    const api = apiOf(endpoints[0])
    const workflow = { workflow: 'unsure', input: { n: 'number?' }, tasks: { check: { when: 'input.n > 1' } } }
    await api('POST /v1/workflows', workflow)
    t.equal((await api('POST /v1/runs', { workflow: 'unsure', input: { n: '2' } })).outcome, '400 INVALID')
    for (const skip of [
      (id) => petrel('incident', 'skip', `${id}`),
      (id) => api(`POST /v1/incidents/${id}/skip`, {}),
    ]) {
      const run = await client.startRun('unsure')
      const [{ id, kind }] = (await api(`GET /v1/incidents?runId=${run.id}`)).body
      await skip(id)
      t.same([kind, (await run.describe()).status], ['condition', 'done'])
    }
  })

  t.test('over HTTP a worker runs a transaction and hears of a recall, and a person completes an item', async (t) => {
    const [one, two] = endpoints.map((endpoint) => apiOf(endpoint))
    const tasks = {
      pay: { transactional: true, writes: 'sum' },
      sign: { after: 'pay', user: 'signer', form: { ok: 'boolean' } },
    }
    t.same((await one('POST /v1/workflows', { workflow: 'web', tasks })).body, { name: 'web', version: 1 })
    const lease = await leaseOn(one)
    const worker = (await two('POST /v1/workers', { lease, tasks: ['pay'] })).body.id
    const receive = async (ack) => (await one(`POST /v1/workers/${worker}/receive`, { ack, wait: '30s' })).body
    const { id } = (await one('POST /v1/runs', { workflow: 'web', input: { n: 5 } })).body
    const ended = two(`GET /v1/runs/${id}?wait=1m`)
    const stream = await fetch(`http://${endpoints[2]}/v1/worklists/signer/events`)
    const { jobs, cursor } = await receive(0)
    t.match(jobs, [{ duty: 'run', runId: id, input: { n: 5 }, attempt: 1 }])
    const attempt = `POST /v1/attempts/${jobs[0].id}`
    t.match((await one(`${attempt}/done`, { lease: await leaseOn(two) })).body, { verdict: 'refused' })
    t.same((await two(`${attempt}/done`, { lease, output: 'paid', data: { sum: 5 } })).body, { verdict: 'commit' })
    await two(`${attempt}/confirm`, { lease })
    let text = ''
    for await (const chunk of stream.body) if ((text += Buffer.from(chunk)).includes('"task":"sign"')) break
    await one(`POST /v1/runs/${id}/tasks/sign/claim`, { by: 'ann' })
    t.equal(
      (await two(`POST /v1/runs/${id}/tasks/sign/complete`, { by: 'bob', output: { ok: true } })).outcome,
      '409 REVOKED',
    )
    await two(`POST /v1/runs/${id}/tasks/sign/complete`, { by: 'ann', output: { ok: true } })
    t.match((await ended).body, {
      status: 'done',
      output: { pay: 'paid', sign: { ok: true } },
      data: { sum: { value: 5 } },
    })

    await one('POST /v1/runs', { workflow: 'web', id: 'dropped' })
    const [job] = (await receive(cursor)).jobs
    await one('POST /v1/runs/dropped/cancel', {})
    t.match((await two(`POST /v1/leases/${lease}/renew`)).body.recalls, [{ request: worker, fence: job.position }])
    await one(`POST /v1/attempts/${job.id}/failed`, { lease, cause: 'told to stop' })
    t.match((await receive(job.position)).jobs, [{ id: job.id, duty: 'rollback' }])
    t.same((await two(`POST /v1/leases/${lease}/renew`)).body.recalls, [])
  })
})
