// `petrel exec` runs a command while it holds a grant, and makes sure that the command never outlives the grant.
//
// Three processes take part. `exec` itself acquires the grant (hold-flags.ts) and renews the lease. It starts a guard
// process (supervisor.ts) and tells it each new deadline of the lease (run-supervised.ts). The guard starts the command
// (command-process.ts), and kills it if `exec` dies or the deadline passes. If the guard dies, `exec` kills the command.
import type { Command } from 'commander'
import { type ErrorCode, quote } from '../../../api/errors.js'
import { MAX_FAIR_WEIGHT, MAX_REQUEST_PRIORITY } from '../../../api/fair-shares.js'
import { LIMITS } from '../../../api/limits.js'
import { messageOf } from '../../../base/assert.js'
import { checkDuration } from '../../../client/arguments.js'
import { DEFAULT_RETRY_FOR_MS } from '../../../client/connect.js'
import { PetrelError } from '../../../client/index.js'
import type { HeldGrant } from '../../../client/sessions/grant.js'
import { withClient } from '../../cluster-access.js'
import { type ClientFlags, once, positive, repeated, text, wholeNumber, withConnectOptions } from '../../options.js'
import { printError, describeError } from '../../output.js'
import { statusAfter, stopSignal } from '../../signals.js'
import { checkHoldFlags, findActions, holdableOf, type HoldFlags, queueOptionsOf } from './hold-flags.js'
import { reportParked } from './report-parked.js'
import { type Outcome, runSupervised } from './run-supervised.js'
import { discardSpareSupervisor, startSpareSupervisor } from './start-supervisor.js'

const EXIT = { superseded: 123, timeout: 124, lost: 125, notRunnable: 126, notFound: 127 }
const EXIT_OF_WAIT: Partial<Record<ErrorCode, number>> = {
  TIMEOUT: EXIT.timeout,
  SUPERSEDED: EXIT.superseded,
  LEASE_LOST: EXIT.lost,
  REVOKED: EXIT.lost,
}
/**
 * The client retries for at least this long, however short --timeout is, so that a change of leader cannot fail the
 * release.
 */
const MIN_RETRY_FOR_MS = 2000

interface ExecFlags extends ClientFlags, HoldFlags {
  timeout?: string
  ttl?: string
  name?: string
}

export function defineExec(command: Command): void {
  withConnectOptions(command)
    .usage('[options] -- <command> [args...]')
    .option('--lock <name>', 'a lock to hold; may be repeated', repeated(text))
    .option('--read <name>', 'a readers-writer lock (rwLock) to hold as a reader; may be repeated', repeated(text))
    .option('--write <name>', 'a readers-writer lock (rwLock) to hold as the writer; may be repeated', repeated(text))
    .option(
      '--semaphore <name:permits>',
      'a semaphore, and its permits unless a quota gives them; may be repeated',
      repeated(text),
    )
    .option(
      '--count <count>',
      'how many permits to take, once for each --semaphore (default: 1)',
      repeated(wholeNumber(1, LIMITS.initialTokens)),
    )
    .option('--rate <name:limit/per>', 'a rate to spend from, such as api:50/1s; may be repeated', repeated(text))
    .option(
      '--cost <cost>',
      'how much to spend, once for each --rate (default: 1)',
      repeated(wholeNumber(1, LIMITS.initialTokens)),
    )
    .option('--action <session:action>', 'an action to run; may be repeated', repeated(text))
    .option('--role <role>', 'the role to enrol in, where a session has roles', once(text))
    .option(
      '--adopt <fence>',
      'take over a parked grant: all of it, or the actions that --action names',
      once(positive),
    )
    .option('--fair <key>', 'share with the waiters of other keys in turn, such as one key for each tenant', once(text))
    .option('--weight <weight>', 'the share of the --fair key (default: 1)', once(wholeNumber(1, MAX_FAIR_WEIGHT)))
    .option(
      '--priority <number>',
      'go before waiters with a lower number (default: 0)',
      once(wholeNumber(-MAX_REQUEST_PRIORITY, MAX_REQUEST_PRIORITY)),
    )
    .option('--supersede <key>', 'make an older waiter for the same things with this key give up', once(text))
    .option('--owner <name>', 'keep the grant if this process dies, for the next request with this owner', once(text))
    .option('--timeout <duration>', 'how long to wait for the grant, such as 30s (default: no limit)')
    .option('--ttl <duration>', 'how long the grant lasts if this process dies (default: 10s)')
    .option(
      '--name <name>',
      'the name under which operators see this client (default: PETREL_CLIENT_NAME, or HOST:PID)',
      once(text),
    )
    .option('--label <text>', 'a name for this request, which other waiters see and "why" can look up', once(text))
    .passThroughOptions()
    .action(async (program: string, args: string[], flags: ExecFlags) => {
      process.exitCode = await exec(program, args, flags)
    })
}

/** Returns the exit status. */
function exec(command: string, args: string[], flags: ExecFlags): Promise<number> {
  checkHoldFlags(flags)
  const { timeout, label, adopt } = flags
  const timeoutMs = timeout === undefined ? Infinity : checkDuration(timeout, 'timeout')
  const retryFor = Math.min(Math.max(timeoutMs, MIN_RETRY_FOR_MS), DEFAULT_RETRY_FOR_MS)
  startSpareSupervisor()
  return withClient({ ...flags, retryFor, clientName: flags.name }, async (client) => {
    const actions = await findActions(client, flags)
    // Until this point nothing is held or requested, so a signal may simply end the process.
    const signal = stopSignal()
    let grant: HeldGrant
    try {
      // Adopting a whole grant is an operator's act, like releasing it, and needs no role.
      const asking =
        adopt !== undefined && !flags.action && flags.role === undefined
          ? client.adopt(adopt, { label })
          : (await holdableOf(client, flags, actions)).acquire({
              ...queueOptionsOf(flags),
              timeout,
              label,
              adopt,
              signal,
            })
      grant = (await asking) as HeldGrant
    } catch (error) {
      if (signal.aborted) return statusAfter(signal.reason as NodeJS.Signals)
      const status = error instanceof PetrelError ? EXIT_OF_WAIT[error.code] : undefined
      if (status === undefined) throw error
      printError(describeError(error))
      return status
    }
    const outcome = signal.aborted
      ? { started: false, status: statusAfter(signal.reason as NodeJS.Signals) }
      : await run(command, args, grant)
    const { status, returned } = await endGrant(grant, outcome)
    if (status !== 0 || !returned) await reportParked(client, { fence: grant.fence, actions, returned }, flags)
    return status
  }).finally(discardSpareSupervisor)
}

async function run(command: string, args: string[], grant: HeldGrant): Promise<Outcome> {
  try {
    return await runSupervised(grant, command, args)
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === 'ENOENT'
    printError(`cannot run ${quote(command)}: ${missing ? 'no such command' : messageOf(error)}`)
    return { started: false, status: missing ? EXIT.notFound : EXIT.notRunnable }
  }
}

/**
 * Ends the grant as the command's outcome demands. Returns the exit status, and whether the cluster has been told of
 * the end.
 */
async function endGrant(grant: HeldGrant, outcome: Outcome): Promise<{ status: number; returned: boolean }> {
  const { started, status = EXIT.lost } = outcome
  let held: boolean
  try {
    held = await (!started ? grant.decline() : status === 0 ? grant.release() : grant.abort())
  } catch (error) {
    // The command ran to its end under the grant, so its status stands even if the cluster does not confirm this.
    printError(`grant ${grant.fence} may last until its lease runs out: ${messageOf(error)}`)
    return { status, returned: false }
  }
  if (held || !grant.signal.aborted) {
    if (outcome.status === undefined) printError('the command was killed, since the process that guards it has ended')
    return { status, returned: held }
  }
  printError(`${describeError(grant.lost)}; the command ${started ? 'has been stopped' : 'was not started'}`)
  return { status: EXIT.lost, returned: grant.lost?.code === 'REVOKED' }
}
