import { getOrAdd } from '../../../src/base/collections.js'
import { NonRetryableError, PetrelError, type TaskContext, type WorkflowFile } from '../../../src/client/index.js'
import type { Handler, Worker } from '../../../src/client/index.js'
import { waitsInFlow } from '../../../src/machine/workflows/dispatch/job-flows.js'
import { isCurrent, type Job, type Run } from '../../../src/machine/workflows/run.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import { RunOperator } from './operating.js'
import { checkTrace, traceOf } from './traces.js'
import { type Ending, TransactionalStore } from './transactional-store.js'
import type { WorkloadContext, Workload } from './workload.js'

const POOL = 'workflow/pool'
const PERMITS = 2
const TIMEOUT_MS = 1000
const POLL_INTERVAL_MS = 100

const uses = { session: POOL, action: 'take' }
const patient = { timeout: TIMEOUT_MS, retry: { attempts: 3, backoff: 20 } }
const ERRAND: WorkflowFile = {
  workflow: 'errand',
  retention: 2000,
  tasks: {
    left: { ...patient, writes: 'count', recoverWithin: 500, alternate: 'spare' },
    spare: { ...patient, writes: 'count' },
    right: { retry: patient.retry, writes: 'count', uses },
    sign: { after: 'left', when: 'input.signed', user: 'clerk', form: { by: 'string' }, claimFor: 300 },
    book: { ...patient, after: ['right', 'sign'], join: 'settled', transactional: true, recoverWithin: 300, uses },
    close: { ...patient, after: ['left', 'book'], reads: 'count' },
  },
}

const RATE = { rate: 'workflow/errands', limit: 6, per: 200 }
const fair = { key: { cel: 'input.tenant' }, weight: { cel: 'size(input.tenant)' } }

/** The errand with what cluster version 2 adds. Runs of both versions can wait in one task queue. */
const FAIR_ERRAND: WorkflowFile = {
  ...ERRAND,
  input: { signed: 'boolean?', tenant: 'string' },
  tasks: {
    ...ERRAND.tasks,
    left: { ...ERRAND.tasks.left, fair },
    right: { ...ERRAND.tasks.right, fair },
    book: { ...ERRAND.tasks.book, priority: { cel: 'size(input.tenant) - 2' } },
    close: { ...ERRAND.tasks.close, fair, uses: { ...RATE, cost: { cel: 'size(input.tenant)' } } },
    // Each of these spends the whole rate, so one of them waits for it while other tasks take the workers' free slots.
    mail: { uses: { ...RATE, cost: RATE.limit } },
    text: { uses: { ...RATE, cost: RATE.limit } },
  },
}

/** Workers stop and restart with their journals, their handlers are slow or throw, and people race for claims. */
export function workflows({ reference }: WorkloadContext): Workload {
  const { views } = reference.workflows
  const beganAtVersion1 = reference.settings.version < 2
  const store = new TransactionalStore()
  const results = new Map<string, string>()
  const folders = new Map<SimUser, Set<number>>()
  const errands = (): Run[] => views.allRuns().filter(({ row }) => row.workflow === ERRAND.workflow)
  const operator = new RunOperator(reference, ERRAND.workflow)
  let count = 0

  async function performTask(
    user: SimUser,
    { runId, task, attempt, fence, signal, traceparent }: TaskContext,
  ): Promise<void> {
    checkTrace(traceparent, Number(runId.slice('run-'.length)), beganAtVersion1)
    const isOvertaken = (): boolean => {
      const run = views.getRun(runId)
      const row = run?.tasks[run.taskPlans.findIndex(({ name }) => name === task)]
      return row?.state !== 'active' || row.attempts > attempt
    }
    // A worker that is cut off reports its result while the next attempt is running, or loses its lease while it holds
    // a permit.
    const isLate = attempt === 1 && user.prng.chance(0.3) && user.cutOff(isOvertaken)
    const dawdleMs = user.prng.chance(0.3) ? user.prng.scale(1, 2 * TIMEOUT_MS) : 1
    const forMs = isLate && task === 'right' ? 1.5 * user.ttlMs : attempt === 2 ? TIMEOUT_MS / 2 : dawdleMs
    if (task === 'right' || task === 'book') {
      const grant = reference.views
        .describe(POOL)
        .holders.findLast((one) => one.label === `${runId}/${task}` && one.fence < fence)
      await user.keep(POOL, 'take', { fence: grant?.fence ?? 0, signal }, forMs)
    } else await user.sleep(forMs)
    if (user.prng.chance(0.1)) throw user.prng.chance(0.3) ? new NonRetryableError('for good') : new Error('for now')
  }

  function handlersOf(user: SimUser): Record<string, Handler> {
    const increment = async (context: TaskContext): Promise<number> => {
      const { count: object } = context.data
      object?.set(Number(object.get() ?? 0) + 1)
      await performTask(user, context)
      return context.fence
    }
    const settle = async (context: TaskContext, as: Ending): Promise<void> => {
      await user.sleep(user.prng.chance(0.2) ? user.prng.scale(1, 2 * TIMEOUT_MS) : 1)
      if (user.prng.chance(0.1)) throw new Error('the store is away')
      store.end(context, as)
    }
    return {
      left: increment,
      spare: increment,
      right: increment,
      mail: () => null,
      text: () => null,
      book: {
        async prepare(context) {
          await performTask(user, context)
          if (store.stateOf(context)) throw new Error('it has been rolled back already')
          store.prepare(context)
          return { key: context.key, attempt: context.attempt }
        },
        commit: (context) => settle(context, 'committed'),
        rollback: (context) => settle(context, 'rolled back'),
      },
      close({ data, output, runId, charge }) {
        const usesRate = views.getRun(runId)?.version.plan.byName.get('close')?.usesRate
        if (usesRate) charge(RATE.rate, user.prng.pick([0, 2, 8]))
        const writers = [output.left, output.right].filter((fence) => fence !== null).length
        const seen = data.count?.get() ?? 0
        check(
          seen === writers,
          'no write to a data object is lost',
          () => `${runId} counts ${Number(seen)} of ${writers}`,
        )
        const booked = output.book as { key: string; attempt: number } | null
        const state = booked && store.stateOf(booked)
        check(
          booked === null || state === 'committed',
          'a task follows the commit before it',
          () => `${runId}: ${state}`,
        )
      },
    }
  }

  function checkRun(run: Run): void {
    operator.checkRun(run)
    for (const stage of run.taskPlans) {
      const what = (): string => `${stage.name} of ${run.row.id}`
      const { output = null, history = [] } = run.tasks[stage.index] ?? {}
      const key = `${run.row.number}/${stage.name}`
      check(!results.has(key) || results.get(key) === output, 'the first result logged wins', what)
      // A migration to a version that lacks a task drops its output, so only the tasks of both versions are followed.
      if (output !== null && stage.name in ERRAND.tasks) results.set(key, output)
      const jobs = run.jobs.filter((job) => job.taskPlan === stage && isCurrent(job))
      const isOpen = run.stateOf(stage) === 'active' || run.stateOf(stage) === 'committing'
      check(jobs.length === Number(isOpen), 'an open task has one job, and a settled one none', what)
      if (stage.name === 'sign' && !run.row.input.includes('signed') && run.stateOf(stage) === 'skipped')
        check(history.at(-2)?.type === 'incident', 'only a person skips a task whose condition has no value', what)
      if (stage.name !== 'sign' || output === null) continue
      const [claim, done] = history.slice(-2)
      const isClaimants =
        claim?.type === 'claimed' && output === JSON.stringify({ by: claim.by }) && done?.by === claim.by
      check(isClaimants, 'only the claimant completes', what)
    }
  }

  function checkJobs(jobs: Job[]): void {
    const turns = new Set<string>()
    for (const { row, taskPlan } of jobs) {
      const what = (): string => JSON.stringify(row)
      const flow = `${taskPlan.name}/${row.fair?.key}`
      if (row.turn) check(waitsInFlow(row) && !turns.has(flow), 'a key has one turn, and only while it waits', what)
      if (row.turn) turns.add(flow)
      const waitsWithTokens = row.state === 'queued' && row.ticket !== null && taskPlan.usesRate
      const { now } = reference.workflows.components.historyWriter
      check(!waitsWithTokens || (row.due ?? Infinity) <= now, 'a task keeps no spent tokens without a worker', what)
    }
  }

  /** Does one round of the work that people do. */
  async function doHumanTasks(user: SimUser): Promise<void> {
    const { client, prng, name } = user
    const refusals = ['FORBIDDEN', 'REVOKED', 'NOT_FOUND'] as const
    const call = <T>(what: string, pending: Promise<T>) => user.call(what, pending, [...refusals])
    if (views.counts().worklists > 0) {
      const listed = await call('worklist', client.worklist('clerk', { limit: 1 }))
      const [item] = listed.ok ? listed.value : []
      if (item && (await call('claim', item.claim(name))).ok) {
        if (prng.chance(0.3)) await user.sleep(prng.scale(1, 1000))
        await call('complete', item.complete({ by: name }))
      }
    }
    if (views.counts().incidents === 0) return
    const listed = await call('incidents', client.incidents())
    // The incidents of other workloads are theirs to resolve, because they check what follows.
    const incident = listed.ok && listed.value.find(({ workflow }) => workflow === ERRAND.workflow)
    if (!incident) return
    const passOver = incident.kind === 'condition' ? 'skip' : 'complete'
    await call('resolve', incident[prng.pick(['retry', 'retry', passOver, 'fail'] as const)]())
  }

  async function runToEnd(user: SimUser, { signal }: Worker): Promise<boolean> {
    const { client, prng } = user
    const [id, signed] = [`run-${++count}`, prng.chance(0.5)]
    // Without `signed`, the condition of the task `sign` cannot be evaluated.
    const tenant = prng.pick(['a', 'bbb'])
    const options = { id, input: count % 4 === 0 && reference.settings.version >= 2 ? { tenant } : { tenant, signed } }
    const traceparent = traceOf(count)
    const start = () => user.call(`start ${options.id}`, client.startRun('errand', { ...options, traceparent }))
    let started = await start()
    if (!started.ok) started = await start()
    if (!started.ok) return false
    const run = started.value
    const { number } = run
    // The wait can be aborted, because a client whose only node has been removed would otherwise wait for ever.
    const patience = new AbortController()
    const result = user.call(`result of ${run.id}`, run.result({ signal: patience.signal }), ['NOT_FOUND'])
    const holding = prng.chance(0.3) && user.hold(POOL, 'take', client.action(POOL, 'take'))
    // The worker also stays for the runs of crashed clients, so that no run is left without a worker.
    const isOpen = (one: Run): boolean => one.row.number <= number && (one.isLive || one.jobs.length > 0)
    while (!signal.aborted && !user.isStranded && errands().some(isOpen)) {
      if (prng.chance(0.02)) await user.call(`cancel ${run.id}`, run.cancel(), ['NOT_FOUND'])
      if (prng.chance(0.02) && reference.settings.version >= 2)
        await user.call('remove runs', client.removeRuns({ olderThan: 300 }))
      await doHumanTasks(user)
      await operator.operate(user)
      await user.sleep(POLL_INTERVAL_MS)
    }
    patience.abort(new PetrelError('CLOSED', 'the caller has stopped waiting'))
    return (await Promise.all([result, holding]))[0].ok
  }

  return {
    protocols: { [POOL]: { protocol: 'pool', places: { free: PERMITS }, actions: { take: { hold: 'free' } } } },
    mayRunTogether: (actions) => actions.filter((action) => action === uses.action).length <= PERMITS,

    checkSession({ name, marking, holders }) {
      if (name !== POOL) return
      check(marking.free === PERMITS - holders.length, 'tokens are neither made nor lost', () =>
        JSON.stringify(marking),
      )
    },

    checkEntry() {
      for (const run of errands()) checkRun(run)
      checkJobs(views.allRuns().flatMap(({ jobs }) => jobs))
    },

    checkEnd() {
      store.checkAllEnded()
      const left = views.counts()
      check(
        Object.values(left).every((size) => size === 0),
        'nothing is left behind',
        () => JSON.stringify(left),
      )
      return 0
    },

    async step(user) {
      const { client, prng } = user
      const errand = reference.settings.version >= 2 && prng.chance(0.8) ? FAIR_ERRAND : ERRAND
      const deployed = await user.call(
        'deploy',
        client.deployWorkflow({ ...errand, retention: prng.pick([500, 2000]) }),
      )
      if (!deployed.ok) return false
      const taken = getOrAdd(folders, user, () => new Set<number>())
      const slot = taken.has(0) ? 1 : 0
      taken.add(slot)
      const working = client.work(handlersOf(user), {
        name: user.name,
        concurrency: prng.pick([1, 4]),
        journal: prng.chance(0.8) ? `seat-${user.clientSlot}-${slot}` : undefined,
        onError: (error) => user.rethrowViolation(error),
      })
      // The process that this one replaces may still have the journal open.
      const worker = await user.call('work', working, ['INVALID'])
      const served = worker.ok && (await runToEnd(user, worker.value))
      if (worker.ok) await worker.value.stop()
      taken.delete(slot)
      return served
    },
  }
}
