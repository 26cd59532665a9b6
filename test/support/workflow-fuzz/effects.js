import assert from 'node:assert/strict'

/** A repeated task is undone once for all its iterations. */
const withoutIteration = (key) => key.replace(/#\d+/, '')

/** Follows the results that the machine has accepted, and checks that each is accepted once and is undone once. */
export class Effects {
  /** The attempt that has won, by idempotency key. */
  #winners = new Map()
  /** The key of the undo task that has compensated for an effect, by the effect's key. */
  #undoers = new Map()
  /** The tasks, as `RUN/TASK`, whose undoing a person has completed or given up. */
  #settledByHand = new Set()
  /** The keys whose undoing has been checked. A restart resets the rows that the check reads. */
  #checked = new Set()

  onAssigned({ key, duty, id }) {
    const winner = this.#winners.get(key)
    if (duty === 'run') assert.ok(!winner, `${key} runs again although it has a result`)
    if (duty === 'rollback') assert.notEqual(winner?.id[2], id[2], `${key} is rolled back although it has won`)
  }

  onResult(job, verdict) {
    const { key, id, undoes } = job
    const winner = this.#winners.get(key)
    if (verdict !== 'accepted' && verdict !== 'commit')
      return assert.ok(verdict === 'forgotten' || winner !== job, `the winner of ${key} is told ${verdict}`)
    assert.equal(winner?.id[2] ?? id[2], id[2], `${key} has two results`)
    this.#winners.set(key, job)
    if (!undoes) return
    const [undone, own] = [undoes.key, key].map(withoutIteration)
    const earlier = this.#undoers.get(undone)
    // The alternate of a repeated undo task takes over after some iterations have had results.
    if (earlier?.task === job.task) assert.equal(withoutIteration(earlier.key), own, `${undone} is undone twice`)
    this.#undoers.set(undone, job)
  }

  onSettledByHand(run, undone) {
    this.#settledByHand.add(`${run.row.number}/${undone.original.name}`)
  }

  /** Checks a run that has ended. Only the undo tasks that workers carry out leave a trace here. */
  check({ row: { number, status }, version: { plan }, tasks }) {
    for (const { id, key, task, undoes } of this.#winners.values()) {
      const taskPlan = plan.byName.get(task)
      if (id[0] !== number || undoes || !taskPlan?.undoneBy || status === 'done') continue
      if (this.#checked.has(key)) continue
      this.#checked.add(key)
      const undo = taskPlan.undoneBy
      if (this.#settledByHand.has(`${number}/${taskPlan.original.name}`)) continue
      assert.equal(tasks[undo.index]?.state, 'done', `${key} has had its effect, and ${undo.name} is not done`)
      const isShared = taskPlan.repeat && taskPlan.alternate
      if (!isShared && undo.fallbackChain.every(({ kind }) => kind === 'worker'))
        assert.ok(this.#undoers.has(withoutIteration(key)), `${key} has had its effect, and is not undone`)
    }
  }
}
