import { checkCovered, type Scope } from '../../../api/admin.js'
import type { Migration, MigrationPage } from '../../../api/views/migrations.js'
import type { WorkflowComponents } from '../components.js'
import type { Run, Version } from '../run.js'
import { isSameJson } from '../values.js'
import { checkGoingForward } from './pauses.js'
import { refusalsOf } from './refusals.js'

/** One page looks at this many runs at most, and judges at most `JUDGED_PER_PAGE` of them. */
const EXAMINED_PER_PAGE = 2000
const JUDGED_PER_PAGE = 64
const WORK_PER_PAGE = 1_000_000

/** `work` is about the number of characters that were examined, which the reader uses to pace its reads. */
export interface MigrationAnswer<Answer = Migration | MigrationPage> {
  answer: Answer
  work: number
}

const workOf = (run: Run, target: Version): number => run.length + target.row.definition.length

/** Answers the dry runs of migrations. No method changes the state. */
export class MigrationViews {
  constructor(private readonly components: WorkflowComponents) {}

  ofRun(scope: Scope, id: string, version?: number): MigrationAnswer<Migration> {
    const run = this.components.runs.find(id)
    checkCovered(scope, run.row.workflow)
    const target = this.components.versions.find(run.row.workflow, version)
    if (target !== run.version) checkGoingForward(run)
    const [before, after] = [run.version.plan.byName, target.plan.byName]
    const answer = {
      from: run.row.version,
      to: target.row.version,
      added: [...after.keys()].filter((name) => !before.has(name)),
      removed: [...before.keys()].filter((name) => !after.has(name)),
      changed: [...after].flatMap(([name, { task }]) => (isSameJson(before.get(name)?.task ?? task, task) ? [] : name)),
      refusals: refusalsOf(run, target),
    }
    return { answer, work: workOf(run, target) }
  }

  ofWorkflow(
    scope: Scope,
    { workflow, version, after }: { workflow: string; version?: number; after: number },
  ): MigrationAnswer<MigrationPage> {
    checkCovered(scope, workflow)
    const { versions, runs } = this.components
    const target = versions.find(workflow, version)
    const answer: MigrationPage = { to: target.row.version, fitting: [], refused: [], next: null }
    let [work, last] = [0, after]
    for (const run of runs.byNumber.take(after, EXAMINED_PER_PAGE)) {
      const { id, number } = run.row
      last = number
      work += 16
      if (run.row.workflow !== workflow || run.row.version >= answer.to || !run.isGoingForward) continue
      const [reason] = refusalsOf(run, target)
      if (reason === undefined) answer.fitting.push(id)
      else answer.refused.push({ id, reason })
      work += workOf(run, target)
      if (work >= WORK_PER_PAGE || answer.fitting.length + answer.refused.length >= JUDGED_PER_PAGE) break
    }
    if (runs.byNumber.above(last)) answer.next = last
    return { answer, work }
  }
}
