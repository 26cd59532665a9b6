import { type ErrorCode, PetrelError } from '../api/errors.js'
import { checkDuration, checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'
import type { Platform } from './platform.js'
import type { Grant, HeldGrant } from './sessions/grant.js'
import type { Holdable, WaitOptions } from './sessions/holdable.js'
import { recipe } from './sessions/recipes.js'

export interface LeadOptions extends WaitOptions {
  /** False leaves SIGTERM and SIGINT to the program. */
  resignOnSigterm?: boolean
}

/** Holding it is one term, with no further campaign. */
export interface Election extends Holdable {
  /**
   * Runs `work` whenever this client is elected, and campaigns again if it loses the lead or the cluster. It resolves
   * with what `work` returns while still leading, or with undefined once the client is closed or a signal has made it resign.
   */
  lead<T>(work: (grant: Grant) => T | Promise<T>, options?: LeadOptions): Promise<T | undefined>
}

const SETBACKS: ErrorCode[] = ['LEASE_LOST', 'REVOKED', 'UNAVAILABLE', 'OUTCOME_UNKNOWN']
/** How long the end of the process waits for a leader's function to return, and for the cluster to hear of it. */
const RESIGN_GRACE_MS = 5000

export function election(context: ClientContext, platform: Platform, name: string): Election {
  const office = recipe(context, 'election', name)

  async function campaign(options: WaitOptions, resigned: AbortSignal): Promise<HeldGrant | undefined> {
    const until =
      options.timeout === undefined ? undefined : context.clock.now() + checkDuration(options.timeout, 'timeout')
    // A value that is not a signal is passed on, for `acquire` to refuse.
    const signal =
      options.signal instanceof AbortSignal ? AbortSignal.any([options.signal, resigned]) : (options.signal ?? resigned)
    while (!resigned.aborted) {
      try {
        const timeout = until === undefined ? undefined : Math.max(0, until - context.clock.now())
        return (await office.acquire({ ...options, timeout, signal })) as HeldGrant
      } catch (error) {
        if (resigned.aborted) break
        if (!(error instanceof PetrelError) || error === options.signal?.reason) throw error
        if (context.closed) break
        if (!SETBACKS.includes(error.code) || context.clock.now() >= (until ?? Infinity)) throw error
      }
    }
    return undefined
  }

  async function serveTerms<T>(
    work: (grant: Grant) => T | Promise<T>,
    options: WaitOptions,
    resigned: AbortSignal,
  ): Promise<T | undefined> {
    // The next campaign begins only when the last term's work has ended, so one client never runs two.
    for (;;) {
      const grant = await campaign(options, resigned)
      if (!grant) return undefined
      const stopWork = (): void => grant.lose(resigned.reason as PetrelError)
      resigned.addEventListener('abort', stopWork)
      try {
        if (resigned.aborted) return undefined
        const result = await work(grant)
        if (!grant.signal.aborted) return result
      } catch (error) {
        if (!grant.signal.aborted) throw error
      } finally {
        resigned.removeEventListener('abort', stopWork)
        // If the cluster does not hear of it, the end of the lease does the same.
        await grant.release().catch(() => undefined)
      }
    }
  }

  /** Calls take effect in order, so the answer to this one shows that the cluster has the release or the withdrawal. */
  const untilClusterHasHeard = (): Promise<unknown> => context.operate({ type: 'skip' }).catch(() => undefined)

  return Object.assign<Holdable, Pick<Election, 'lead'>>(office, {
    async lead(work, options = {}) {
      if (typeof work !== 'function') throw new PetrelError('INVALID', 'lead takes a function, and then its options')
      checkOptions(options, ['timeout', 'signal', 'label', 'resignOnSigterm'], 'lead')
      context.checkOpen()
      const { resignOnSigterm, ...waitOptions } = options
      const resignation = new AbortController()
      const served = serveTerms(work, waitOptions, resignation.signal).finally(() =>
        resignation.signal.aborted ? untilClusterHasHeard() : undefined,
      )
      // The lead is never handed on while `work` runs. If that outlasts the grace, the lead ends with the lease.
      const resign = async (): Promise<void> => {
        resignation.abort(new PetrelError('CLOSED', 'the process has been told to stop'))
        await context.within(
          RESIGN_GRACE_MS,
          (done) =>
            void served.then(
              () => done(),
              () => done(),
            ),
        )
      }
      const stopWatching = resignOnSigterm === false ? undefined : platform.onTerminate?.(resign)
      return served.finally(stopWatching)
    },
  })
}
