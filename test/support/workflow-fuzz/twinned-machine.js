import assert from 'node:assert/strict'
import { updateRows } from '#chaos/sim/rows.js'
import { allOf } from '#src/machine/core/listing.js'
import { Machine } from '#src/machine/machine.js'

export const ADMIN = { kind: 'admin' }

const viewsOf = ({ workflows: { views }, memory }) => ({
  runs: views.allRuns().map(({ row }) => allOf(views.listRun(ADMIN, row.id))),
  incidents: allOf(views.listIncidents(ADMIN, { after: 0 })),
  backlog: allOf(views.listBacklog(ADMIN, {})),
  counts: views.counts(),
  memory: memory.view(),
})

/** A machine with a twin, which is often restored from the stored rows and must then apply each entry in the same way. */
export class TwinnedMachine {
  now = 0
  rows = new Map()
  machine = Machine.forNewCluster()

  constructor(prng) {
    this.prng = prng
  }

  apply(...commands) {
    const [text, { machine, twin }] = [JSON.stringify(commands), this]
    const events = machine.apply(this.now, JSON.parse(text))
    if (twin) {
      assert.equal(JSON.stringify(twin.apply(this.now, JSON.parse(text))), JSON.stringify(events), 'the events differ')
      assert.equal(twin.store.hash(), machine.store.hash(), 'the hashes differ')
      assert.equal(twin.memory.used, machine.memory.used, 'the memory estimates differ')
    }
    return events.map(({ event }) => event)
  }

  restoreTwin() {
    updateRows(this.machine.store.takeChanges().changes, this.rows)
    this.twin = new Machine(this.prng.shuffled(this.rows))
    this.twin.time = this.machine.time
    assert.equal(this.twin.store.hash(), this.machine.store.hash(), 'the restored hash differs')
    assert.deepEqual(...[this.twin, this.machine].map((one) => JSON.parse(JSON.stringify(viewsOf(one)))))
  }

  /** Applies empty entries, as a leader would, until nothing is due. */
  catchUp() {
    for (let entries = 0; this.machine.nextDue <= this.now; entries++) {
      assert.ok(entries < 2000, 'the machine asks for entries without end')
      this.apply()
    }
  }

  elapse(ms) {
    this.now += ms
    this.apply({ type: 'report-time', wall: this.now, client: '', version: 2 })
  }

  /** Opens a lease, and returns functions that send operations and commands under it. */
  connect(ttl) {
    const { lease } = this.apply({ type: 'open', ttl, tag: 0, client: 'c' }).at(-1)
    let seq = 0
    const send = (command) => this.apply({ lease, client: 'c', ...command })
    const request = (operation) => {
      for (let tries = 0; tries < 2000; tries++) {
        const events = send({ type: 'batch', seq, ack: seq, operations: [operation], wall: this.now })
        const answer = events.find((event) => event.lease === lease && /replies|ended/.test(event.type))
        if (answer?.type === 'ended') return { status: 'failed' }
        if (answer?.replies[0]) return (seq++, answer.replies[0])
      }
      assert.fail('an operation gets no reply')
    }
    return { lease, request, close: () => send({ type: 'close' }) }
  }
}
