import type { Protocol } from '../../../src/api/protocol.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import type { Machine } from '../../../src/machine/machine.js'
import type { Prng } from '../../random.js'
import type { SimUser } from '../user.js'

/** What clients do with one feature, and what must hold of it. One is made for each run. */
export interface Workload {
  /** The sessions to create first. */
  protocols: Record<string, Protocol>
  /** Called after each entry that changes one of its sessions, which are those whose names begin with its own. */
  checkSession?(view: SessionView): void
  /** Like `checkSession`, but put off while the machine has work left for later entries, such as grants that are due. */
  checkSettled?(view: SessionView): void
  /** Called after every entry. */
  checkEntry?(): void
  /** Called once every lease has ended. Returns how many messages it has left stored. */
  checkEnd?(): number
  /** Whether these actions of one session may run at once. It judges both the cluster and what clients believe. */
  mayRunTogether(actions: string[]): boolean
  /** One turn of a client's task. It resolves to true if the cluster served it. */
  step(user: SimUser): Promise<boolean>
}

export interface WorkloadContext {
  /** The state after every entry that any node has applied. */
  reference: Machine
  users: number
  prng: Prng
}
