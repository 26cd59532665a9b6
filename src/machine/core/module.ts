// What a feature must provide to be a part of the state machine. modules.ts lists the modules and orders their calls.
import type { NeedsLease, OperationOf, ReplyOf, ReplyOrFailure } from '../../api/operations.js'
import type { LongOperation } from '../../api/shorthand.js'
import type { AuthToken } from './auth-tokens.js'
import type { Lease } from './leases.js'

/** Who has sent an operation, and when. The machine reuses this object, so a handler must not keep it. */
export interface OperationContext<HasLease extends boolean = boolean> {
  /** The lease is always there if the operation's definition has `needsLease: true`. */
  lease: HasLease extends true ? Lease : Lease | undefined
  /** The sender's token, if the cluster asks for tokens. The definition's `scope` has already allowed it. */
  token: AuthToken | undefined
  /** The operation's number in its lease's sequence. Later operations refer to a request or an enrolment by this. */
  seq: number
  /** The log time of the entry. A handler must never read a clock. */
  now: number
}

type HandledType = LongOperation['type']

/**
 * Carries out one operation. To refuse the operation, a handler throws a `PetrelError`, and it must do so before it
 * changes anything, since nothing is rolled back. A handler that may reply `ok` can do so by returning nothing.
 */
export type Handler<Type extends HandledType> = (
  operation: OperationOf<Type>,
  context: OperationContext<NeedsLease<Type>>,
) => ReplyOrFailure<Type> | ('ok' extends ReplyOf<Type>['status'] ? void : never)

/** A handler for every operation. */
export type Handlers = { [Type in HandledType]: Handler<Type> }

/** A handler for every operation in a list of definitions. */
export type HandlersOf<Definitions extends readonly { type: string }[]> = Pick<
  Handlers,
  Definitions[number]['type'] & HandledType
>

/** Work that may be long. The generator yields after each small step, so that its caller can pause it. */
export type Steps = Generator<undefined, undefined>

/** A feature of the state machine. A module leaves out the optional methods for which it has nothing to do. */
export interface Module {
  readonly handlers: Partial<Handlers>
  /** The log time at which the module next needs an entry, or Infinity. The leader then appends one if it has to. */
  readonly nextDue: number
  /** Handles the deadlines that have passed. */
  expire(now: number): void
  /** Does what the latest changes have made possible, such as granting a waiter. The machine calls it after each step. */
  settle?(now: number): void
  /** Removes what an ended lease had. The generator must follow the rules for a cleanup, which cleanups.ts gives. */
  endLease(lease: number, expired: boolean): Steps
  /** Rebuilds the module's indexes, after the store has handed every stored row to its table. */
  restore?(): Steps
  /** Drops what only made sense in the old cluster, when a backup is used to found a new one. */
  resetForNewCluster?(): void
  /** Withdraws everything for which a lease waits. A new cluster does this, since the old clients cannot reach it. */
  withdrawWaits?(lease: number): void
}
