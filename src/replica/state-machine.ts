// What a replica needs from the state machine that it replicates. Commands and events are opaque to the replica: it
// batches commands into entries as JSON, hands them back to the machine in log order, and passes the events on.
import type { MemberChange, Scope } from '../api/admin.js'
import type { Member } from '../raft/types.js'
import type { RecordChange, StateRecord } from './interfaces.js'

/** The machine's state as records, which is the form in which checkpoints and snapshots hold it. */
export interface StateStore {
  /** The number of records. */
  readonly size: number
  /** The number of changed rows that have not been encoded as records yet. */
  readonly dirtyCount: number
  /** The number of changes that the next checkpoint would write. */
  readonly changeCount: number
  /** The number of rows that have ever been deleted. */
  readonly deletionCount: number
  /** Takes some of the records of a checkpoint or snapshot. The machine's `restore` follows the last call. */
  load(records: Iterable<StateRecord>): void
  /** Encodes up to `count` dirty rows, so that a later hash or checkpoint has less to do. */
  encode(count: number): void
  hash(): string
  /** Returns the changes since the last call, and the hash of the state that they lead to. */
  takeChanges(): { changes: RecordChange[]; hash: string }
}

/** A deterministic state machine: given the same entries, every replica has the same records and the same events. */
export interface StateMachine<Command, Event> {
  readonly store: StateStore
  /** The log time at which the machine next needs an entry, even an empty one, or Infinity. */
  readonly nextDue: number
  /** Builds the state from the loaded records, in short steps. */
  restore(): IterableIterator<undefined>
  /** Applies the commands of one entry, whose log time is `stamp`. An error stops the replica. */
  apply(stamp: number, commands: Command[]): Event[]
}

/** Computes the same hash as `StateStore.hash`, from records alone. */
export interface RecordHasher {
  add(key: string, value: string): unknown
  toString(): string
}

/** Creates machines of one type, and answers the few questions that a replica has about their commands and state. */
export interface StateMachineType<Machine, Command> {
  /** Creates an empty machine, into which the replica loads a snapshot. */
  create(): Machine
  createHasher(): RecordHasher
  /** Whether an encoded command waits in the admission queue under load. Commands that keep a lease alive must not. */
  needsAdmission(encoded: string): boolean
  /** Counts the client operations in an entry's commands, for the node's statistics. */
  countOperations(commands: Command[]): number
  /** Measures the work in an entry's commands, leaving out what goes on even while a cluster is idle. */
  countWork(commands: Command[]): number
  /** Returns the scope of a token that has not been revoked, so that the leader can authorize a membership change. */
  scopeOf(machine: Machine, token: string): Scope | undefined
  /** Returns a command that tells the machine who has asked for a change of members, if the machine takes one. */
  commandFor(machine: Machine, change: MemberChange, members: Member[], token: string | undefined): Command | undefined
}
