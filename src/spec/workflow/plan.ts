// A workflow as the scheduler runs it, with its defaults filled in and its expressions parsed.
import { present } from '../../base/assert.js'
import { toMilliseconds } from '../../base/duration.js'
import type { Target } from '../../wire/commands.js'
import { PetrelError } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Task, Use, Workflow } from '../../wire/workflow.js'
import { listOf } from '../values.js'
import { type Formula, formulaOf } from './expression.js'
import { originalOf, type Step, stepsOf } from './graph.js'

/** Replicas must agree on these, so changing one needs a new cluster version. */
const DEFAULTS = { attempts: 3, backoffMs: 500, claimMs: 30 * 60_000, retentionMs: 7 * 86_400_000 }
const LONGEST_PAUSE_MS = 60_000

export interface Plan {
  definition: Workflow
  /** Each after those that it depends on. */
  stages: Stage[]
  byName: Map<string, Stage>
  /** How many tasks must settle for a run to be done: all but the alternates. */
  needed: number
  retentionMs: number
}

/** One task of a plan. */
export class Stage {
  readonly name: string
  readonly task: Task
  readonly attempts: number
  readonly timeoutMs: number | null
  readonly recoverWithinMs: number
  readonly claimMs: number
  readonly when: Formula<boolean> | undefined
  readonly uses: Formula<Target>[]
  readonly writes: string[]
  /** All the data objects that it reads or writes. */
  readonly objects: string[]
  after: Stage[] = []
  ancestors: Stage[] = []
  readonly successors: Stage[] = []
  /** A task and then its alternates. They share the list, and one output. */
  ladder: Stage[] = [this]

  constructor(
    readonly index: number,
    { name, task }: Step,
  ) {
    this.name = name
    this.task = task
    // Putting an item back on the same list would only stretch its timeout.
    this.attempts = task.retry?.attempts ?? (task.user === undefined ? DEFAULTS.attempts : 1)
    this.timeoutMs = toMilliseconds(task.timeout) ?? null
    this.recoverWithinMs = toMilliseconds(task.recoverWithin) ?? 0
    this.claimMs = toMilliseconds(task.claimFor) ?? DEFAULTS.claimMs
    this.when = task.when === undefined ? undefined : formulaOf(String(task.when), 'boolean')
    this.uses = (task.uses ?? []).map(targetOf)
    this.writes = [...new Set(listOf(task.writes))]
    this.objects = [...new Set([...listOf(task.reads), ...this.writes])]
  }

  get original(): Stage {
    return this.ladder[0] ?? this
  }

  get alternate(): Stage | undefined {
    return this.ladder[this.ladder.indexOf(this) + 1]
  }

  pauseAfter(failures: number): number {
    const first = toMilliseconds(this.task.retry?.backoff) ?? DEFAULTS.backoffMs
    return Math.min(first * 2 ** Math.min(failures - 1, 32), Math.max(first, LONGEST_PAUSE_MS))
  }

  /** Whether one of the two writes a data object that the other has. */
  excludes(other: Stage): boolean {
    const spoils = (writer: Stage, { objects }: Stage): boolean => writer.writes.some((name) => objects.includes(name))
    return spoils(this, other) || spoils(other, this)
  }
}

/** For a definition that has been checked. */
export function planOf(definition: Workflow): Plan {
  const steps = stepsOf(definition)
  const byName = new Map(steps.map((step, index) => [step.name, new Stage(index, step)]))
  const stageOf = ({ name }: Step): Stage => present(byName.get(name), 'the stage')
  for (const step of steps) {
    const stage = stageOf(step)
    stage.after = step.after.map(stageOf)
    stage.ancestors = [...step.ancestors].map(stageOf).sort((a, b) => a.index - b.index)
    for (const earlier of stage.after) earlier.successors.push(stage)
    if (step.standsInFor) (stage.ladder = stageOf(originalOf(step)).ladder).push(stage)
  }
  const needed = steps.filter(({ standsInFor }) => !standsInFor).length
  const retentionMs = toMilliseconds(definition.retention) ?? DEFAULTS.retentionMs
  return { definition, stages: [...byName.values()], byName, needed, retentionMs }
}

function targetOf({ lock, semaphore, rwLock, session, action = '', permits = 1, count }: Use): Formula<Target> {
  const given = lock ?? semaphore ?? rwLock ?? session ?? ''
  const nameFor = typeof given === 'string' ? () => given : formulaOf(given.cel, 'string')
  return (facts) => {
    const name = nameFor(facts)
    if (name === '' || name.length > LIMITS.nameLength)
      throw new PetrelError('INVALID', `a name has from 1 to ${LIMITS.nameLength} characters`)
    if (session !== undefined) return { session: name, action }
    if (semaphore !== undefined) return { recipe: 'semaphore', name, action: 'acquire', params: { permits }, count }
    return lock === undefined ? { recipe: 'rwLock', name, action } : { recipe: 'lock', name, action: 'lock' }
  }
}
