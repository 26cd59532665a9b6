import assert from 'node:assert/strict'
import { Prng } from '#chaos/random.js'
import { inboxKeyOf } from '#src/api/messaging.js'
import { allOf } from '#src/machine/core/listing.js'
import { planStep } from '#src/service/schedules/planner.js'
import { Effects } from './effects.js'
import { checkProgress, checkSafety, partsOf } from './invariants.js'
import { randomInput, randomVersions, SIGNALS, WORKFLOWS } from './random-workflows.js'
import { ADMIN, TwinnedMachine } from './twinned-machine.js'

const LONG_TTL = 86_400_000
const TASKS = ['t0', 't1', 't2', 't3', 't4'].flatMap((name) =>
  ['', 'a', 'u', 'ua', 'au', 'aua'].map((suffix) => name + suffix),
)
const AMPLE_BYTES = 2 ** 30
const LOCKS = ['leaf', 'a', 'b', 'via-0', 'via-1', ...WORKFLOWS.flatMap((name) => [name, `${name}-a`, `${name}-b`])]
const GOOD = '{"ok":true}'

/** Drives random workflows with random operations, and then brings every run to an end. `log` tells what it did. */
export class WorkflowFuzzer {
  log = []
  effects = new Effects()
  /** Every attempt and decision that a worker has been given. An attempt keeps its report, so that it can repeat it. */
  deliveries = []
  starts = 0

  constructor(seed) {
    const prng = (this.prng = new Prng(seed))
    this.stage = new TwinnedMachine(prng)
    this.machine = this.stage.machine
    this.admin = this.stage.connect(LONG_TTL)
    this.versions = WORKFLOWS.map((_, level) => randomVersions(prng, level))
    for (const [definition] of this.versions) this.request({ type: 'deploy', definition })
    // With little work for each entry, even small operations leave some of theirs to later entries.
    if (prng.chance(0.6)) this.setLimits({ workPerEntry: prng.pick([1, 4, 16]) })
    this.workers = [0, 1].map((at) => this.join({ identity: `worker-${at}`.padEnd(16, '.') }))
    this.start()
  }

  get runs() {
    return this.machine.workflows.views.allRuns()
  }

  get jobs() {
    return this.runs.flatMap(partsOf).flatMap(({ jobs }) => jobs)
  }

  get incidents() {
    return allOf(this.machine.workflows.views.listIncidents(ADMIN, { after: 0 }))
  }

  get unreported() {
    return this.deliveries.filter(({ isAnswered }) => !isAnswered)
  }

  request(operation, client = this.admin) {
    const line = this.log.push(`${this.stage.now} ${JSON.stringify(operation)}`) - 1
    const reply = client.request(operation)
    this.log[line] += ` -> ${JSON.stringify(reply)}`
    return reply
  }

  setLimits(limits) {
    assert.equal(this.request({ type: 'set-limits', limits }).status, 'ok')
  }

  /** Registers a worker under a new lease. It claims the attempts in `has`. */
  join(worker, has = []) {
    const { identity } = worker
    const client = this.stage.connect(LONG_TTL)
    const concurrency = this.prng.whole(1, 4)
    this.request({ type: 'work', identity, name: 'k', tasks: TASKS, concurrency, items: true, has }, client)
    return Object.assign(worker, { client, inbox: inboxKeyOf(client.lease, { seq: 0 }), seen: 0 })
  }

  start(workflow = this.prng.pick(['top', 'top', 'middle'])) {
    const input = JSON.stringify(randomInput(this.prng))
    this.request({ type: 'start-run', workflow, id: `r${this.starts++}`, input })
  }

  /** Lets the workers fetch their new jobs, and checks the state. */
  observe() {
    for (const worker of this.workers ?? [])
      for (let next; (next = this.machine.workflows.next(worker.inbox, worker.seen));) {
        const job = JSON.parse(next.parts.join(''))
        worker.seen = next.head.position
        this.log.push(`  ${worker.identity} gets ${job.duty} ${job.key} ${job.id} ${JSON.stringify(job.undoes ?? '')}`)
        this.effects.onAssigned(job)
        this.deliveries.push({ worker, job, position: worker.seen })
      }
    const { runs } = this
    checkSafety(runs)
    if (this.machine.nextDue > this.stage.now) checkProgress(runs)
    for (const run of runs) if (!run.isLive) this.effects.check(run)
  }

  randomReport() {
    const { prng } = this
    if (prng.chance(0.65)) return { type: 'task-done', output: prng.pick([GOOD, GOOD, '{"ok":false}', '{}']) }
    return { type: 'task-failed', cause: 'no', ...prng.pick([{}, { final: true }, { unsure: true }]) }
  }

  report(delivery, report = this.randomReport()) {
    const { worker, job } = delivery
    const send = (fields) => this.request({ identity: worker.identity, attempt: job.id, ...fields }, worker.client)
    const cause = report.cause
    const { status, verdict } = send(job.duty === 'run' ? (delivery.report ??= report) : { type: 'confirm', cause })
    delivery.isAnswered = status !== 'failed'
    if (verdict && delivery.report.type === 'task-done') this.effects.onResult(job, verdict)
    if (verdict === 'commit' || verdict === 'rollback') this.deliveries.push({ worker, job: { ...job, duty: verdict } })
  }

  relinquish({ row }) {
    const worker = this.workers.find(({ inbox }) => inbox === row.worker)
    if (worker) this.request({ type: 'relinquish', position: row.position }, worker.client)
  }

  completeItem({ run, taskPlan }, output) {
    const item = { run: run.row.id, task: taskPlan.name, by: `person-${this.log.length}` }
    this.request({ type: 'claim', ...item })
    this.request({ type: 'complete', ...item, output })
  }

  resolve({ id, runId, task }, as) {
    const run = this.machine.workflows.views.getRun(runId)
    const undoTasks = task === null ? run.taskPlans : [run.version.plan.byName.get(task)]
    if (as === 'fail' || as === 'complete')
      for (const { undoes } of undoTasks) if (undoes) this.effects.onSettledByHand(run, undoes)
    // Giving up a run's own grant gives up the undo tasks of its children too.
    if (as === 'fail' && task === null)
      for (const child of this.runs.filter(({ holders }) => holders.includes(run)))
        for (const taskPlan of child.taskPlans) this.effects.onSettledByHand(child, taskPlan)
    return this.request({ type: 'resolve-incident', incident: id, as, output: GOOD })
  }

  loseWorker(worker) {
    const open = this.unreported.filter((one) => one.worker === worker && one.position)
    this.setLimits({ memoryBytes: AMPLE_BYTES })
    this.log.push(`${worker.identity} loses its lease`)
    if (this.prng.chance(0.7)) worker.client.close()
    const kept = open.filter(() => this.prng.chance(0.7))
    const { client } = worker
    this.join(
      worker,
      kept.map(({ job, position }) => ({ attempt: job.id, position })),
    )
    client.close()
  }

  /** Stops a worker in good order. It gives back its latest job, as if it had not seen it. */
  replaceWorker(worker) {
    const isUnseen = ({ worker: owner, position, report }) => owner === worker && position === worker.seen && !report
    const unseen = this.unreported.filter(isUnseen)
    this.deliveries = this.deliveries.filter((one) => !unseen.includes(one))
    this.request({ type: 'stop-work', worker: 0, seen: Math.max(0, worker.seen - unseen.length) }, worker.client)
    this.loseWorker(worker)
  }

  forceRelease() {
    const held = LOCKS.flatMap((name) => this.holdersOf(`lock/${name}`))
    this.withOne(held, ({ session, fence }) => this.request({ type: 'resolve', session, fence, as: 'abort' }))
  }

  /**
   * A forced release takes a lock from a run and leaves its children theirs. The run then asks for its lock out of order,
   * which can deadlock. The manual tells the operator to take the lock from the run that has it now.
   */
  releaseForRevokedRuns() {
    for (const { grant, jobs } of this.runs) {
      if (!grant || grant.state === 'held' || !jobs.some(({ row }) => row.state === 'delegated')) continue
      for (const holder of grant.targets.flatMap(({ name }) => this.holdersOf(`lock/${name}`)))
        this.request({ type: 'resolve', ...holder, as: 'abort' })
    }
  }

  createSchedule() {
    const [input, overlap] = [JSON.stringify(randomInput(this.prng)), this.prng.pick(['skip', 'wait'])]
    this.request({ type: 'create-schedule', name: 'often', workflow: 'middle', input, every: 2000, overlap })
  }

  advanceSchedule() {
    const [row, { now }] = [this.machine.schedules.table.get('often'), this.stage]
    if (row) this.stage.apply({ type: 'advance-schedules', steps: [planStep(row, now, 0)], wall: now, client: '' })
  }

  holdersOf(session) {
    try {
      return this.machine.views.describe(session).holders.map(({ fence }) => ({ session, fence }))
    } catch (error) {
      if (error.code === 'NOT_FOUND') return []
      throw error
    }
  }

  withOne(candidates, act) {
    if (candidates.length > 0) act(this.prng.pick(candidates))
  }

  /** Returns each operation with its weight. */
  operations() {
    const { prng } = this
    const onRun = (fits, make) => () => this.withOne(this.runs.filter(fits), ({ row }) => this.request(make(row.id)))
    const onJob = (state, act) => () =>
      this.withOne(
        this.jobs.filter(({ row }) => row.state === state),
        act,
      )
    const isLive = (run) => run.isLive
    const signal = (run) => ({
      type: 'signal-run',
      run,
      name: prng.pick(SIGNALS),
      body: prng.pick([GOOD, '{"ok":false}', '{}']),
      id: prng.pick([undefined, `id-${prng.whole(0, 5)}`]),
    })
    return [
      [24, () => this.withOne(this.unreported, (delivery) => this.report(delivery))],
      [
        3,
        () =>
          this.withOne(
            this.deliveries.filter(({ report }) => report),
            (delivery) => this.report(delivery),
          ),
      ],
      [8, () => this.stage.elapse(prng.pick([1, 500, 1000, 3000]))],
      [3, () => this.runs.filter(isLive).length < 6 && this.start()],
      [3, onJob('revoked', (job) => this.relinquish(job))],
      [4, onJob('listed', (job) => this.completeItem(job, prng.pick([GOOD, '{"ok":false}'])))],
      [
        8,
        () =>
          this.withOne(this.incidents, (one) =>
            this.resolve(one, prng.pick(['retry', 'complete', 'skip', 'fail', 'fail'])),
          ),
      ],
      [2, () => this.loseWorker(prng.pick(this.workers))],
      [1, () => this.replaceWorker(prng.pick(this.workers))],
      [2, () => this.forceRelease()],
      [5, onRun(isLive, signal)],
      [2, onRun(isLive, (id) => ({ type: 'cancel-run', id }))],
      [2, onRun(isLive, (id) => ({ type: 'pause-run', id }))],
      [
        3,
        onRun(
          ({ isPaused }) => isPaused,
          (id) => ({ type: 'resume-run', id }),
        ),
      ],
      [2, () => this.request({ type: 'deploy', definition: prng.pick(this.versions)[1] })],
      [4, onRun(isLive, (id) => ({ type: 'migrate-run', id, version: 2 }))],
      [
        4,
        onRun(
          ({ row }) => row.status === 'failed',
          (id) => ({ type: 'restart-run', id }),
        ),
      ],
      [
        1,
        onRun(
          (run) => !run.isLive,
          (id) => ({ type: 'remove-run', id }),
        ),
      ],
      [1, () => this.setLimits({ memoryBytes: this.machine.memory.used + prng.pick([-2000, 0, 5000, 1e6, 1e6]) })],
      [1, () => this.createSchedule()],
      [2, () => this.advanceSchedule()],
      [3, () => this.stage.restoreTwin()],
    ]
  }

  /** Each seed leaves out some kinds of operation, so that the others can take a run further. */
  disturb(steps) {
    const { prng } = this
    const kinds = this.operations().filter((_, at) => at === 0 || prng.chance(0.85))
    const choices = kinds.flatMap(([weight, act]) => new Array(weight).fill(act))
    for (let step = 0; step < steps; step++) {
      this.observe()
      prng.pick(choices)()
      this.observe()
      if (prng.chance(0.5)) this.stage.catchUp()
    }
  }

  /** Does all that the runs wait for, until none is live and no job is left. */
  finish() {
    const cancels = this.prng.chance(0.5)
    this.setLimits({ memoryBytes: AMPLE_BYTES })
    this.stage.restoreTwin()
    for (let round = 0; this.runs.some((run) => run.isLive) || this.jobs.length > 0; round++) {
      assert.ok(round < 500, 'some run does not end')
      const each = (list, act) => list.forEach((one) => (act(one), this.observe()))
      const jobsIn = (state) => this.jobs.filter(({ row }) => row.state === state)
      const roots = this.runs.filter((run) => run.isGoingForward && !run.link)
      if (cancels) each(roots, ({ row }) => this.request({ type: 'cancel-run', id: row.id }))
      each(
        this.runs.filter(({ isPaused }) => isPaused),
        ({ row }) => this.request({ type: 'resume-run', id: row.id }),
      )
      each(this.unreported, (delivery) => this.report(delivery, { type: 'task-done', output: GOOD }))
      each(jobsIn('revoked'), (job) => this.relinquish(job))
      each(jobsIn('listed'), (job) => this.completeItem(job, GOOD))
      each(jobsIn('listening'), ({ run, taskPlan }) =>
        this.request({ type: 'signal-run', run: run.row.id, name: taskPlan.task.waitFor, body: GOOD }),
      )
      each(this.incidents, (incident) => {
        if (!this.incidents.some(({ id }) => id === incident.id)) return
        this.resolve(incident, this.prng.pick(['retry', incident.task === null ? 'fail' : 'complete']))
      })
      if (round % 30 === 29) this.releaseForRevokedRuns()
      this.stage.elapse(1000)
      this.stage.catchUp()
      this.observe()
    }
  }

  /** Removes everything, and checks that nothing is left. */
  clear() {
    for (let after = 0; after !== undefined;) after = this.request({ type: 'remove-runs', after }).next
    this.request({ type: 'delete-schedule', name: 'often' })
    for (const workflow of WORKFLOWS) this.request({ type: 'retire', workflow })
    for (const { client } of this.workers) client.close()
    this.stage.elapse(3_600_000)
    this.stage.catchUp()
    this.stage.restoreTwin()
    assert.deepEqual(this.runs, [])
    assert.equal(this.machine.counts.sessions + this.machine.counts.waiters, 0, 'a grant or a request is left')
    assert.ok(Object.values(this.machine.workflows.views.counts()).every((count) => count === 0))
    const { runs, workflows, workers, schedules } = this.machine.memory.view().usedByKind
    assert.deepEqual([runs, workflows, workers, schedules], [0, 0, 0, 0], 'some memory is still counted')
  }
}
