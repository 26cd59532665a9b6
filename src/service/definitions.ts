import { hash } from 'node:crypto'
import type { Operation, OperationOf } from '../api/commands.js'
import type { PrepareQuery } from '../api/frames.js'
import type { PreparedProtocol, QueryOf } from '../api/queries.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import type { ChangeVerdict } from '../spec/check/live/check-change.js'
import type { LiveSession, SessionChange } from '../spec/check/live/live-session.js'

/** How many valid definitions a node remembers. A client usually sends one to the node that has just prepared it. */
const MAX_REMEMBERED = 4096

export type Defining = OperationOf<'create' | 'update-session' | 'deploy'>

export const isDefining = (operation: Operation): operation is Defining =>
  operation.type === 'create' || operation.type === 'update-session' || operation.type === 'deploy'

/** Compiles protocols and workflows off the node's main thread, because a large one would delay Raft's heartbeats. */
export interface DefinitionCompiler {
  prepare(query: PrepareQuery): Promise<string>
  prepareProtocol(query: QueryOf<'prepare-protocol'>): Promise<PreparedProtocol>
  /** Checks a change to a session, which is undefined if it does not exist. A definition in the change must be valid. */
  checkChange(session: LiveSession | undefined, change: SessionChange): Promise<ChangeVerdict>
  /**
   * Rejects unless the operation's definition is valid at the given cluster version, which by default is the newest.
   * Resolves to the text that is to enter the log.
   */
  verify(operation: Defining, clusterVersion?: number): Promise<string>
}

/** What this node knows of the cluster's version. */
export interface VersionSource {
  current(): number
  /** Resolves once the node has applied all that was committed before the call. */
  catchUp(): Promise<void>
}

/**
 * A definition is hashed as UTF-16, because UTF-8 gives one digest to two texts that differ only in lone surrogates.
 */
const digestOf = ({ type, definition }: Pick<Defining, 'type' | 'definition'>): string =>
  (type === 'deploy' ? 'workflow' : 'protocol') + hash('sha256', Buffer.from(definition, 'utf16le'), 'base64')

/** Ensures that only valid definitions enter the log, since a node stops at one that it cannot compile. */
export class Definitions {
  /** The digests of the definitions that are known to be valid, oldest first. */
  private readonly valid = new Set<string>()

  constructor(
    private readonly compiler: DefinitionCompiler,
    private readonly version: VersionSource,
  ) {}

  async prepare(query: PrepareQuery): Promise<string> {
    const definition = await this.compiler.prepare(query)
    if (query.workflow) await this.checkVersion({ type: 'deploy', definition })
    if (!query.group) this.remember({ type: query.workflow ? 'deploy' : 'create', definition })
    return definition
  }

  async prepareProtocol(query: QueryOf<'prepare-protocol'>): Promise<PreparedProtocol> {
    const prepared = await this.compiler.prepareProtocol(query)
    this.remember({ type: 'create', definition: prepared.definition })
    return prepared
  }

  /**
   * Makes the operations fit to propose, changing them in place. If some definition is new to this node, the method
   * returns a promise that the caller must await, and that rejects if a definition is not valid.
   */
  validate(defining: Defining[]): Promise<void> | undefined {
    for (const operation of defining) if (operation.type === 'deploy') operation.validated = true
    const unknown = defining.filter((operation) => !this.valid.has(digestOf(operation)))
    return unknown.length > 0 ? this.verifyInTurn(unknown) : undefined
  }

  /** Verifies one definition at a time, so that other clients' definitions get their turns on the compiler. */
  private async verifyInTurn(operations: Defining[]): Promise<void> {
    for (const operation of operations) {
      if (this.valid.has(digestOf(operation))) continue
      operation.definition = await this.compiler.verify(operation)
      if (operation.type === 'deploy') await this.checkVersion(operation)
      this.remember(operation)
    }
  }

  /** Refuses a workflow that a member which still runs the first release would not understand. */
  private async checkVersion(operation: Defining): Promise<void> {
    const version = this.version.current()
    if (version === CLUSTER_VERSION) return
    try {
      await this.compiler.verify(operation, version)
    } catch (error) {
      // This node may not have applied the upgrade yet.
      await this.version.catchUp()
      if (this.version.current() === version) throw error
      await this.checkVersion(operation)
    }
  }

  private remember(operation: Pick<Defining, 'type' | 'definition'>): void {
    const [oldest = ''] = this.valid.add(digestOf(operation))
    if (this.valid.size > MAX_REMEMBERED) this.valid.delete(oldest)
  }
}
