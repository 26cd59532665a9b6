import { messageOf } from '../base/assert.js'
import { checkDuration } from '../client/arguments.js'
import { DEFAULT_RETRY_FOR_MS } from '../client/client.js'
import type { HeldGrant } from '../client/grant.js'
import { PetrelError } from '../client/index.js'
import { quote } from '../wire/errors.js'
import { type ClientFlags, stopSignal, withClient } from './options.js'
import { complain } from './output.js'
import { runUnder } from './run-under.js'
import { statusAfter } from './signals.js'

const EXIT = { timeout: 124, lost: 125, notRunnable: 126, notFound: 127 }
/** However short the timeout, a change of leader must not fail the release. */
const MIN_RETRY_FOR_MS = 2000

export interface ExecFlags extends ClientFlags {
  lock: string
  timeout?: string
  ttl?: string
  label?: string
}

/** Returns the exit status. */
export function exec(command: string, args: string[], flags: ExecFlags): Promise<number> {
  const timeoutMs = flags.timeout === undefined ? Infinity : checkDuration(flags.timeout, 'timeout')
  const retryFor = Math.min(Math.max(timeoutMs, MIN_RETRY_FOR_MS), DEFAULT_RETRY_FOR_MS)
  return withClient({ ...flags, retryFor }, async (client) => {
    const signal = stopSignal()
    let grant: HeldGrant
    try {
      grant = (await client
        .lock(flags.lock)
        .acquire({ timeout: flags.timeout, label: flags.label, signal })) as HeldGrant
    } catch (error) {
      if (signal.aborted) return statusAfter(signal.reason as NodeJS.Signals)
      if (!(error instanceof PetrelError) || !['TIMEOUT', 'LEASE_LOST'].includes(error.code)) throw error
      complain(`${error.code}: ${error.message}`)
      return error.code === 'TIMEOUT' ? EXIT.timeout : EXIT.lost
    }
    const status = await run(command, args, grant)
    // The command ran to its end under the lock, so its status stands even if the cluster does not confirm this.
    const held = await (status === 0 ? grant.release() : grant.abort()).catch((error: unknown) => {
      complain(`the lock will be free when its lease runs out: ${messageOf(error)}`)
      return true
    })
    if (held || !grant.signal.aborted) {
      if (status === undefined) complain('the command was killed, since the process that guards it has ended')
      return status ?? EXIT.lost
    }
    complain(`LEASE_LOST: the lock ${quote(flags.lock)} was lost: ${messageOf(grant.signal.reason)}`)
    return EXIT.lost
  })
}

async function run(command: string, args: string[], grant: HeldGrant): Promise<number | undefined> {
  try {
    return await runUnder(grant, command, args)
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === 'ENOENT'
    complain(`cannot run ${quote(command)}: ${missing ? 'no such command' : messageOf(error)}`)
    return missing ? EXIT.notFound : EXIT.notRunnable
  }
}
