// Runs that the released machine has stored, in every state of a job, are opened and finished by the present one.
import t from 'tap'
import { lock } from '../support/machine-driver.js'
import { OperatedMachine } from '../support/operated-machine.js'
import { buildRelease, needingRelease } from '../support/release.js'

/** Each task is named after what its job is doing at the upgrade. */
const TASKS = {
  finished: {},
  running: { writes: 'd' },
  barred: { reads: 'd' },
  paused: { retry: { backoff: '30s' } },
  queued: {},
  blocked: { uses: { lock: 'l' } },
  listed: { user: 'clerk' },
  claimed: { user: 'clerk' },
  revoked: { timeout: '1s', retry: { backoff: '1h' } },
  lost: { recoverWithin: '20s' },
  committing: { transactional: true },
  rollingBack: { transactional: true, retry: { backoff: '30s' } },
  incident: { retry: { attempts: 1 } },
  replaced: { retry: { attempts: 1 }, alternate: 'spare' },
  spare: {},
}
const NAMES = Object.keys(TASKS)
const NEEDED = NAMES.filter((name) => name !== 'spare')
TASKS.last = { after: NEEDED }

function leaveRun(ReleasedMachine) {
  const m = new OperatedMachine(TASKS, {}, new ReleasedMachine())
  const holder = m.request([lock('l')], 'holder')
  m.start()
  const worker = m.worker(NAMES.filter((name) => name !== 'queued' && name !== 'lost'))
  const vanishing = m.worker(['lost'], { ttl: 1000 })
  const jobs = Object.fromEntries([...worker.take(), ...vanishing.take()].map((job) => [job.task, job]))
  for (const task of ['finished', 'committing']) worker.done(jobs[task])
  for (const task of ['paused', 'rollingBack', 'incident', 'replaced']) worker.fail(jobs[task])
  m.must({ type: 'claim', run: 'r', task: 'claimed', by: 'ann' })
  m.settle(2000)
  return { m, holder, worker, jobs }
}

const OPERATIONS = {
  'as they are': () => undefined,
  'after a pause'(t, m, worker) {
    m.pause()
    m.settle(60_000)
    t.same([tasksOf(worker.take()), m.machine.counts.waiters], [[], 0])
    m.resume()
  },
  'after a migration that changes every index'(t, m) {
    m.deploy({ added: {}, ...Object.fromEntries(Object.entries(TASKS).reverse()) })
    m.migrate()
    t.equal(m.view().version, 2)
  },
}

const tasksOf = (jobs) => jobs.map(({ task }) => task)

for (const [name, operate] of Object.entries(OPERATIONS)) {
  t.test(`the runs of the release finish ${name}`, needingRelease(), async (t) => {
    const { m, holder, worker, jobs } = leaveRun((await (await buildRelease()).load('machine/machine.js')).Machine)
    const [spare] = worker.take()
    m.upgrade()
    t.same([...new Set(m.run().jobs.map(({ row }) => `${row.duty} ${row.state}`))].sort(), [
      'commit running',
      'rollback running',
      ...['barred', 'blocked', 'listed', 'lost', 'paused', 'queued', 'revoked', 'running'].map((one) => `run ${one}`),
    ])
    operate(t, m, worker)
    for (const job of [jobs.running, jobs.revoked, spare]) t.equal(worker.done(job).verdict, 'accepted', job.task)
    for (const job of [jobs.committing, jobs.rollingBack]) worker.confirm(job)
    holder.finish()
    m.must({ type: 'claim', run: 'r', task: 'listed', by: 'ann' })
    for (const task of ['listed', 'claimed'])
      m.must({ type: 'complete', run: 'r', task, by: 'ann', output: JSON.stringify(task) })
    const { id: incident } = m.run().tasks.find((task) => task?.incident).incident
    m.must({ type: 'resolve-incident', incident, as: 'retry' })
    const other = m.worker(['queued', 'lost', 'last', 'added'])
    const later = []
    for (let round = 0; round < 4; round++) {
      later.push(...m.drain(worker), ...m.drain(other))
      m.settle(30_000)
    }
    const expected = ['barred', 'blocked', 'incident', 'last', 'lost', 'paused', 'queued', 'rollingBack']
    t.same(
      tasksOf(later)
        .filter((task) => task !== 'added')
        .sort(),
      expected,
      'no task runs twice',
    )
    for (const { task, key } of later) if (jobs[task]) t.equal(key, jobs[task].key)
    const output = { ...Object.fromEntries(NEEDED.map((task) => [task, task])), replaced: 'spare', last: 'last' }
    t.match(m.view(), { status: 'done', output })
    t.equal(m.run().jobs.length, 0)
  })
}
