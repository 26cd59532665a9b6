// Runs the worker of docs/bullmq.md as it is printed, with real BullMQ, Redis and Petrel nodes.
import { cp, symlink, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { join, resolve } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { codeIn } from '../support/manual.js'
import { needing, succeed } from '../support/programs.js'
import { clientOf, spawnFor, startCluster } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const LIMIT_MS = 30_000
const until = (probe) => eventually(probe, LIMIT_MS)

t.test("the manual's BullMQ worker", needing('redis-server'), async (t) => {
  const cwd = await temporaryFolder(t)
  await cp('test/support/bullmq', cwd, { recursive: true })
  await succeed(['npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline'], { cwd })
  await symlink(resolve('.'), join(cwd, 'node_modules/petrel'))
  await writeFile(join(cwd, 'worker.js'), codeIn('docs/bullmq.md', 'javascript')[0])

  const { endpoints } = await startCluster(t)
  const client = await clientOf(t, endpoints)
  const port = await freePorts(1)
  const redis = spawnFor(t, ['redis-server', '--bind', '127.0.0.1', '--port', `${port}`, '--save', ''], { cwd })
  await redis.prints(/Ready to accept/)
  const url = `redis://127.0.0.1:${port}`
  const { Queue } = createRequire(join(cwd, 'worker.js'))('bullmq')
  const queue = new Queue('reports', { connection: { url } })
  t.teardown(() => queue.close())

  /** Returns the means of one scenario. `steps` has what all its workers have printed. */
  function scenario(t) {
    const steps = []
    const env = { ...process.env, PETREL_ENDPOINTS: endpoints.join(), REDIS_URL: url }
    return {
      steps,
      startWorker() {
        const onLine = (line) => steps.push(JSON.parse(line))
        const worker = spawnFor(t, [process.execPath, 'worker.js'], { cwd, env, onLine })
        t.teardown(() => worker.stop('SIGKILL'))
        return worker
      },
      nth: (step, count) => until(() => steps.filter((one) => one.step === step)[count - 1]),
    }
  }
  const add = (data, attempts = 1) => queue.add('report', { tenant: 'a', ...data }, { attempts })
  const end = (file) => writeFile(join(cwd, file), '')
  const completed = (job) => until(async () => (await job.isCompleted()) && queue.getJob(job.id))

  await t.test("a tenant's backlog keeps to its limit, and does not hold up another tenant", async (t) => {
    const { steps, startWorker, nth } = scenario(t)
    const backlog = await Promise.all(Array.from({ length: 8 }, () => add({ name: 'backlog', endsWith: 'backlog' })))
    const other = await add({ tenant: 'b', name: 'other' })
    startWorker()
    await completed(other)
    await nth('start', 3)
    t.equal(steps.filter(({ name }) => name === 'backlog').length, 2)
    await end('backlog')
    await Promise.all(backlog.map(completed))
    t.equal(steps.filter(({ step }) => step === 'start').length, 9, 'each job has run once, with its only attempt')
  })

  await t.test('a job whose grant is revoked stops, and is tried again', async (t) => {
    const { startWorker, nth } = scenario(t)
    const job = await add({ endsWith: 'revoked' }, 2)
    startWorker()
    const { fence } = await nth('start', 1)
    await client.releaseGrant('semaphore/tenant-a', { fence, as: 'rollback' })
    t.match(await nth('abort', 1), { fence, code: 'REVOKED' })
    await end('revoked')
    t.ok((await completed(job)).returnvalue > fence)
  })

  await t.test('the second copy of a job that blocks its event loop waits for the first', async (t) => {
    const { steps, startWorker, nth } = scenario(t)
    const job = await add({ endsWith: 'blocked', blocks: true })
    startWorker()
    await nth('start', 1)
    startWorker()
    await until(() => job.isDelayed())
    t.equal(steps.length, 1)
    await end('blocked')
    await completed(job)
    t.same(
      steps.map(({ step }) => step),
      ['start', 'end', 'start', 'end'],
    )
  })

  await t.test("a paused worker's job runs elsewhere under a higher fence, and the worker stops it", async (t) => {
    const { startWorker, nth } = scenario(t)
    const job = await add({ endsWith: 'paused' })
    const paused = startWorker()
    const first = await nth('start', 1)
    paused.process.kill('SIGSTOP')
    startWorker()
    const second = await nth('start', 2)
    t.ok(second.fence > first.fence)
    paused.process.kill('SIGCONT')
    t.match(await nth('abort', 1), { fence: first.fence, code: 'LEASE_LOST' })
    await end('paused')
    t.equal((await completed(job)).returnvalue, second.fence)
  })

  await t.test('SIGTERM lets the running job finish under its grant, and then ends the process', async (t) => {
    const { startWorker, nth } = scenario(t)
    const job = await add({ tenant: 'c', endsWith: 'stopping' })
    const worker = startWorker()
    const { fence } = await nth('start', 1)
    const exited = worker.stop()
    t.match((await client.getSession('semaphore/tenant-c')).holders, [{ fence }])
    await end('stopping')
    t.equal(await exited, 0)
    t.equal((await completed(job)).returnvalue, fence)
    t.ok(await client.semaphore('tenant-c', { permits: 2 }).tryAcquire({ count: 2 }))
  })
})
