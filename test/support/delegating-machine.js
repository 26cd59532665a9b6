import { allOf } from '#src/machine/core/listing.js'
import { OperatedMachine } from './operated-machine.js'

const ADMIN = { kind: 'admin' }

/** An `OperatedMachine` with what the tests of fan-outs and child runs need. */
export class DelegatingMachine extends OperatedMachine {
  get views() {
    return this.machine.workflows.views
  }

  worker(tasks, options) {
    return super.worker(tasks, { items: true, ...options })
  }

  deployOther = (workflow, tasks, rest) => this.deploy(tasks, { workflow, ...rest })
  cancel = (id = 'r') => this.must({ type: 'cancel-run', id })
  incidents = (runId) => allOf(this.views.listIncidents(ADMIN, { after: 0, runId }))
  items = (task, rest) => allOf(this.views.listItems(ADMIN, { runId: 'r', task, ...rest }))
  children = () => this.views.allRuns().filter(({ link }) => link)

  resolve({ id }, as, output) {
    return this.must({ type: 'resolve-incident', incident: id, as, output: JSON.stringify(output) })
  }

  revokeGrant(session) {
    return this.must({ type: 'resolve', session, fence: this.run().grant.fence, as: 'abort' })
  }

  /** Confirms every recall of a worker, as its library would once the handlers have stopped. */
  relinquish(worker) {
    for (const { jobs } of this.machine.workflows.components.workers.of(worker.client.lease))
      for (const { row } of [...jobs])
        if (row.state === 'revoked') worker.client.do({ type: 'relinquish', position: row.position })
    this.settle()
  }

  /** Returns the names of the tables that have rows. */
  tables() {
    this.elapse(0)
    return new Set([...this.records.keys()].map((key) => key.split(':')[0]))
  }
}
