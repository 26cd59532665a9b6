import assert from 'node:assert/strict'
import { inboxKeyOf } from '#src/api/messaging.js'
import { Machine } from '#src/machine/machine.js'
import { prepareWorkflow } from '#src/spec/workflow/read.js'
import { MachineDriver } from './machine-driver.js'

const ADMIN = { kind: 'admin' }

/**
 * Drives the workflow `w` on a machine. Before each entry a second machine is restored from the stored rows, and must
 * then apply the entry in the same way. This catches a row that was not saved, and an index that is out of date.
 */
export class OperatedMachine extends MachineDriver {
  records = new Map()
  #workers = 0

  constructor(tasks, rest, machine = Machine.forNewCluster()) {
    super()
    this.machine = machine
    this.admin = this.client()
    this.deploy(tasks, rest)
  }

  apply(...commands) {
    this.#save()
    const restored = new this.machine.constructor(this.records)
    restored.apply(this.now, structuredClone(commands))
    const events = super.apply(...commands)
    assert.equal(restored.store.hash(), this.machine.store.hash(), 'a restored machine does the same')
    return events
  }

  /** Opens the stored rows with the present code, and raises the cluster version. */
  upgrade() {
    this.#save()
    this.machine = new Machine(this.records)
    this.must({ type: 'upgrade', version: 2 })
  }

  /** Applies an operation that must succeed, and then the work that it has left to later entries. */
  must(operation) {
    const reply = this.admin.do(operation)
    assert.notEqual(reply.status, 'failed', reply.error?.message)
    this.settle()
    return reply
  }

  settle(ms = 0) {
    this.elapse(ms)
    while (this.machine.nextDue <= this.now) this.elapse(0)
  }

  deploy(tasks, rest) {
    const text = JSON.stringify({ workflow: 'w', tasks, ...rest })
    return this.must({ type: 'deploy', definition: prepareWorkflow(text, 'w.json') }).id
  }

  start = (id = 'r', input = {}) => this.must({ type: 'start-run', workflow: 'w', id, input: JSON.stringify(input) })
  pause = (id = 'r') => this.must({ type: 'pause-run', id })
  resume = (id = 'r') => this.must({ type: 'resume-run', id })
  migrate = (version = 2, id = 'r') => this.must({ type: 'migrate-run', id, version })
  run = (id = 'r') => this.machine.workflows.views.getRun(id)
  dryRun = (id = 'r') => this.machine.workflows.migrationViews.ofRun(ADMIN, id).answer

  view(id = 'r', section = 'head') {
    const items = [...this.machine.workflows.views.listRun(ADMIN, id, section)([])]
      .flatMap((entry) => entry.items())
      .map(({ value }) => value)
    return section === 'head' ? items[0] : items
  }

  states(id) {
    return Object.fromEntries(Object.entries(this.view(id).tasks).map(([name, { state }]) => [name, state]))
  }

  /** Registers a worker. Its `take` returns the jobs that it has been given since the last call. */
  worker(tasks, { ttl, ...options } = {}) {
    const client = this.client({ ttl })
    const identity = `worker-${++this.#workers}`.padEnd(16, '.')
    const inbox = inboxKeyOf(client.lease, { seq: client.seq })
    client.do({ type: 'work', identity, name: 'k', tasks, concurrency: 16, has: [], ...options })
    let seen = 0
    const report = (type, { id }, rest) => client.do({ type, identity, attempt: id, ...rest })
    return {
      client,
      take: () => {
        const jobs = []
        for (let next; (next = this.machine.workflows.next(inbox, seen)); seen = next.head.position)
          jobs.push(JSON.parse(next.parts.join('')))
        return jobs
      },
      done: (job, output = job.task, writes) => report('task-done', job, { output: JSON.stringify(output), writes }),
      fail: (job, final) => report('task-failed', job, { cause: 'no', final }),
      confirm: (job, cause) => report('confirm', job, { cause }),
    }
  }

  /** Lets a worker succeed at every job until it gets no more, and returns the jobs. */
  drain(worker) {
    const all = []
    for (let jobs; (jobs = worker.take()).length > 0; this.settle()) {
      for (const job of jobs) if (job.duty !== 'run' || worker.done(job).verdict === 'commit') worker.confirm(job)
      all.push(...jobs)
    }
    return all
  }

  #save() {
    for (const [key, value] of this.machine.store.takeChanges().changes)
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
  }
}
