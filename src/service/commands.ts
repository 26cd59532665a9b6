import type { Command, Operation } from '../api/commands.js'
import type { CallOperation } from '../api/calls.js'
import { checkVersion } from '../api/version-gate.js'
import { isWorkflowOperation } from '../api/workflow-operations.js'
import { isPlainWait, wouldQueue } from './queued-requests.js'
import type { NodeReplica } from './state-machine.js'

/** Checks clients' operations before they are proposed, and submits their commands to the log. */
export class Commands {
  constructor(
    private readonly replica: NodeReplica,
    private readonly wallClock: (() => number) | undefined,
  ) {}

  /**
   * Throws if some member might be unable to apply the operation, because such a member would stop at the entry. An
   * upgrade to a version that is already in force passes, so that a repeated call gets its answer.
   */
  check(operation: Operation | CallOperation): void {
    const { version } = this.replica.machine.settings
    checkVersion(operation, version)
    if (operation.type === 'upgrade' && operation.version > version) this.replica.checkAllMembersRun(operation.version)
  }

  /** Returns the wall time that a command with these operations carries. Only workflows and an upgrade need it. */
  wallTimeFor(operations: (Operation | CallOperation)[]): number | undefined {
    const isDated = operations.some(
      (operation) =>
        isWorkflowOperation(operation) || operation.type === 'trigger-schedule' || operation.type === 'upgrade',
    )
    return isDated ? this.wallClock?.() : undefined
  }

  /** Cluster version 1 does not store the names of clients. A name is only for display, so it is left out, not refused. */
  nameToPropose(name: string | undefined): string | undefined {
    return this.replica.machine.settings.version < 2 ? undefined : name
  }

  /** Proposes a command. The command may be lost, so its sender must repeat it until it is answered. */
  submit(command: Command): void {
    const { replica } = this
    const operations =
      command.type === 'batch' && command.operations.every(isPlainWait) ? command.operations : undefined
    replica.submit(command, operations && (() => operations.every((request) => wouldQueue(replica.machine, request))))
  }
}
