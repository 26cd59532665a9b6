// What must hold for every run between two entries.
import assert from 'node:assert/strict'

/** Returns the run and its open items. */
export const partsOf = (run) => [run, ...[...(run.fanOuts?.values() ?? [])].flatMap(({ items }) => [...items])]

export function checkSafety(runs) {
  for (const run of runs) {
    const { id } = run.row
    const jobs = partsOf(run).flatMap((part) => part.jobs)
    for (const { row, taskPlan } of jobs) {
      const about = `the ${row.state} job of ${id}/${taskPlan.name}`
      if (!run.isLive) assert.ok(row.duty !== 'run' || row.state === 'revoked', `${about} outlasts its run`)
      if (row.duty !== 'run' || row.state !== 'running') continue
      const undone = taskPlan.original.undoes?.original
      const isLater = (other) => other.row.duty !== 'rollback' && other.taskPlan.original.ancestors.includes(undone)
      const later = undone && jobs.find((other) => !other.taskPlan.isUndoTask && isLater(other))
      assert.ok(!later, `${about} runs while a task that depends on the undone one is at work`)
      for (const { grant } of run.holders) assert.match(grant.state, /held|revoked/, `${about} lacks its run's grant`)
      if (run.version.plan.uses.length > 0) assert.ok(run.grant, `${about} has no grant`)
    }
    if (!run.isLive) assert.ok(!run.tasks.some((task) => task?.incident), `${id} has ended with an open incident`)
    if (run.isLive && run.link) assert.ok(run.parent?.isLive, `${id} outlasts its parent`)
  }
}

/** Call this only when the machine has no work left for later entries. */
export function checkProgress(runs) {
  for (const run of runs.filter(({ isLive, mustWait }) => isLive && !mustWait)) {
    const isWaiting = run.jobs.length > 0 || run.tasks.some((task) => task?.incident)
    assert.ok(isWaiting, `${run.row.id} is live, and has neither a job nor an incident`)
  }
}
