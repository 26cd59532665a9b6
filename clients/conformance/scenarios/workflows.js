// Runs, signals and workers.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, has, PAST_TTL_MS, TTL_MS, UNUSED, yieldsInTime } from './checks.js'

/** Deploys a workflow, and starts a worker for all its tasks and a run with the scenario's name. */
async function running(s, tasks, options) {
  const client = await s.client(options)
  await client.deployWorkflow({ workflow: s.name, tasks })
  const worker = await client.work(s.name, Object.keys(tasks))
  return { client, worker, run: await client.startRun(s.name, { run: s.name, input: { n: 1 } }) }
}

const viewOf = (s) => s.api(`GET /v1/runs/${s.name}`)
const quickly = (attempts) => ({ attempts, backoff: '10ms' })

export const scenarios = {
  async 'a task that holds a lock is stopped before the lock moves on, and its worker returns'(s) {
    const tasks = { only: { uses: { lock: s.name }, retry: quickly(3) } }
    const { client, worker, run } = await running(s, tasks, { ttlMs: TTL_MS })
    const stale = await worker.next()
    const mend = client.link.cut()
    const successor = await yieldsInTime(s, { lock: s.name }, stale)
    mend()
    await stale.return('stale')
    await successor.release()
    await (await worker.next()).return('fresh')
    assert.deepEqual(await run.result(), { status: 'done', output: { only: 'fresh' } })
    await s.until(() => s.usage(`lock/${s.name}`), UNUSED)
  },

  async 'a task that holds nothing outlasts its lease, and its result is adopted'(s) {
    const { client, worker, run } = await running(s, { only: { recoverWithin: '1m' } }, { ttlMs: TTL_MS })
    const [task, result] = [await worker.next(), run.result()]
    const mend = client.link.cut()
    await sleep(PAST_TTL_MS)
    assert.equal(await task.held(), true)
    await task.return('kept')
    mend()
    assert.deepEqual(await result, { status: 'done', output: { only: 'kept' } })
    has((await viewOf(s)).tasks.only, { attempts: 1 })
  },

  async 'a worker gets the input and earlier outputs, even when the reply to a result is lost'(s) {
    const { client, worker, run } = await running(s, { first: {}, second: { after: 'first' } })
    const first = await worker.next()
    has(first, { run: s.name, task: 'first', input: { n: 1 }, output: {}, attempt: 1 })
    const output = async () => (await viewOf(s)).output
    await s.loseReply(client, () => first.return([1]), output, { first: [1] })
    const second = await worker.next()
    has(second, { task: 'second', output: { first: [1] }, attempt: 1 })
    await second.return('two')
    const expected = { status: 'done', output: { first: [1], second: 'two' } }
    assert.deepEqual(await run.result(), expected)
    has(await viewOf(s), expected)
  },

  async 'a retry has the same key and the saved progress, and a final failure is not retried'(s) {
    const { worker } = await running(s, { only: { retry: quickly(5) } })
    const first = await worker.next()
    await first.saveProgress({ page: 7 })
    await first.throw('try again')
    const second = await worker.next()
    has(second, { attempt: 2, key: first.key, progress: { page: 7 } })
    assert.ok(second.fence > first.fence)
    await second.throw('no such account', true)
    const incidents = async () => (await s.api('GET /v1/incidents')).filter(({ runId }) => runId === s.name)
    await s.until(async () => (await incidents()).length, 1)
    assert.match((await incidents())[0].cause, /no such account/)
  },

  async 'cancelling a run stops its task'(s) {
    const { worker, run } = await running(s, { only: {} }, { ttlMs: TTL_MS })
    const task = await worker.next()
    await s.api(`POST /v1/runs/${s.name}/cancel`, {})
    await task.lost()
    await task.return('unwanted')
    assert.deepEqual(await run.result(), { status: 'cancelled', output: {} })
  },

  async 'a worker keeps to its concurrency, and finishes its task when it is stopped'(s) {
    const client = await s.client()
    await client.deployWorkflow({ workflow: s.name, tasks: { a: {}, b: {} } })
    await client.startRun(s.name, { run: s.name })
    const worker = await client.work(s.name, ['a', 'b'], 1)
    const task = await worker.next()
    const stopping = worker.stop()
    assert.equal(await Promise.race([stopping, worker.next(), sleep(1000, 'neither')]), 'neither')
    await task.return('finished')
    await stopping
    has(await viewOf(s), { status: 'running', output: { [task.task]: 'finished' } })
  },

  async 'a run and a signal with an id count once, and mistakes get their codes'(s) {
    const [client, id] = [await s.client(), `${s.name}/a b?é`]
    await fails(client.startRun(s.name), 'NOT_FOUND')
    const workflow = `workflow: ${s.name}\ninput: { n: number }\ntasks: { wait: { waitFor: news } }\n`
    assert.deepEqual(await client.deployWorkflow(workflow), { version: 1 })
    await fails(client.startRun(s.name, { input: { n: 'one' } }), 'INVALID')
    await fails(client.signalRun(id, 'news', 1), 'NOT_FOUND')
    const start = () => client.startRun(s.name, { run: id, input: { n: 1 } })
    const [run, again] = [await start(), await start()]
    assert.deepEqual([run.run, run.created, again.created], [id, true, false])
    await fails(run.result({ timeoutMs: 200 }), 'TIMEOUT')
    await fails(client.signalRun(id, 'gossip', 1), 'INVALID')
    await fails(client.signalRun(id, 'news', 'x'.repeat(2 ** 19)), 'LIMIT')
    const signal = (body) => client.signalRun(id, 'news', body, { signalId: 'once' })
    assert.deepEqual([await signal('first'), await signal('second')], [{ duplicate: false }, { duplicate: true }])
    assert.deepEqual(await again.result(), { status: 'done', output: { wait: 'first' } })
    await fails(client.signalRun(id, 'news', 1), 'CLOSED')
    has(await s.api(`GET /v1/runs/${encodeURIComponent(id)}`), { input: { n: 1 }, output: { wait: 'first' } })
  },
}
