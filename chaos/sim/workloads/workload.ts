import type { Protocol } from '../../../src/api/protocol.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import type { Machine } from '../../../src/machine/machine.js'
import type { Prng } from '../../random.js'
import type { SimCluster } from '../cluster.js'
import type { SimUser } from '../user.js'

/** What clients do with one feature, and the checks that must hold for it. Each run creates its own workloads. */
export interface Workload {
  /** The sessions to create first. */
  protocols: Record<string, Protocol>
  /**
   * This is called after each entry that changes one of the workload's sessions, whose names begin with the workload's
   * name.
   */
  checkSession?(view: SessionView): void
  /**
   * This is like `checkSession`, but is postponed while the machine has work left for later entries, such as grants
   * that are due.
   */
  checkSettled?(view: SessionView): void
  /** This is called after every entry. */
  checkEntry?(): void
  /** Removes what would otherwise keep the cluster busy for ever. This is called once the clients have stopped. */
  cleanUp?(cluster: SimCluster): Promise<void>
  /** This is called once every lease has ended, and returns how many messages the workload has left stored. */
  checkEnd?(): number
  /**
   * Returns whether these actions of one session may run at once. The rule is applied both to the cluster's state and
   * to what clients believe.
   */
  mayRunTogether(actions: string[]): boolean
  /** Runs one step of a client's task, and resolves to true if the cluster served it. */
  step(user: SimUser): Promise<boolean>
}

export interface WorkloadContext {
  /** The state after every entry that any node has applied. */
  reference: Machine
  users: number
  /** Each process's clock runs fast or slow by up to this fraction. */
  drift: number
  prng: Prng
  /** Reads the nodes' wall clock, which is the simulated time. */
  wallClock: () => number
}
