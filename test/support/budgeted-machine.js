import assert from 'node:assert/strict'
import { updateRows } from '#chaos/sim/rows.js'
import { Machine } from '#src/machine/machine.js'
import { Caller } from './fillers.js'

/** A machine with a memory budget. Commands reach it as JSON, so that it shares no string with its callers. */
export class BudgetedMachine {
  machine = Machine.forNewCluster()
  now = 0
  twin = undefined
  #records = new Map()

  static async within(memoryBytes) {
    const stage = new BudgetedMachine()
    stage.operator = await stage.caller()
    await stage.operator.do({ type: 'set-limits', limits: { memoryBytes } })
    return stage
  }

  get used() {
    return this.machine.memory.used
  }

  apply(...commands) {
    const run = (machine) => machine.apply(this.now, JSON.parse(JSON.stringify(commands))).map(({ event }) => event)
    const events = run(this.machine)
    if (!this.twin) return events
    const outcomeOf = (machine, told) => [JSON.stringify(told), machine.memory.used, machine.store.hash()]
    assert.deepEqual(outcomeOf(this.twin, run(this.twin)), outcomeOf(this.machine, events))
    return events
  }

  /** Applies empty entries, as a leader would, until nothing is due at the present time. */
  catchUp() {
    while (this.machine.nextDue <= this.now) this.apply()
  }

  caller(ttl) {
    const ask = (command, type) => {
      const events = this.apply({ ...command, client: 'c' })
      this.catchUp()
      return events.find((event) => event.type === type) ?? events.at(-1)
    }
    return Caller.open(ask, ttl)
  }

  /** The records that a checkpoint would now hold. */
  records() {
    updateRows(this.machine.store.takeChanges().changes, this.#records)
    return this.#records
  }

  /** From here on, a machine that is restored from the records in a random order must give the same results. */
  restoreTwin(prng) {
    this.twin = new Machine(prng.shuffled(this.records()))
    assert.deepEqual(this.twin.memory.view(), this.machine.memory.view())
  }
}
