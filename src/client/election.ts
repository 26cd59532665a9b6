import type { Leader } from '../api/elections.js'
import { type ErrorCode, PetrelError } from '../api/errors.js'
import { checkDuration, checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'
import { type ObserveOptions, observeLeader, readLeader } from './leader-observer.js'
import type { Platform } from './platform.js'
import type { Grant, HeldGrant } from './sessions/grant.js'
import type { AcquireOptions, Holdable, WaitOptions } from './sessions/holdable.js'
import { recipe } from './sessions/recipes.js'

/** The options of `election.lead`. */
export type LeadOptions = WaitOptions & Pick<AcquireOptions, 'value'>

/** An election of one leader. Use `lead`, or hold the election as you would a lock to lead for one term only. */
export interface Election extends Holdable {
  /**
   * Waits to become the leader, and then calls `work`. If the leadership is lost, the grant's signal aborts, and the
   * client campaigns again once `work` has ended. Resolves with the result of `work` if that returns while the client
   * still leads, or with undefined if the client is closed or SIGTERM or SIGINT makes it resign.
   */
  lead<T>(work: (grant: Grant) => T | Promise<T>, options?: LeadOptions): Promise<T | undefined>
  /** Resolves to the leader's value and fence, or to undefined if nobody leads. A majority confirms the answer. */
  leader(): Promise<Leader | undefined>
  /**
   * Calls the listener with the present leader, or with undefined if nobody leads, and again after each change. It
   * continues through outages and never reports an older leader after a newer one, but it may skip a short term.
   * Returns a function that stops the observation.
   */
  observe(listener: (leader: Leader | undefined) => void, options?: ObserveOptions): () => void
}

const RETRYABLE_CODES: ErrorCode[] = ['LEASE_LOST', 'REVOKED', 'UNAVAILABLE', 'OUTCOME_UNKNOWN']
/** How long the end of the process waits for a leader's function to return, and for the cluster to hear of it. */
const RESIGN_GRACE_MS = 5000

export function election(context: ClientContext, platform: Platform, name: string): Election {
  const leadership = recipe(context, 'election', name)

  async function campaign(options: LeadOptions, resigned: AbortSignal): Promise<HeldGrant | undefined> {
    const until =
      options.timeout === undefined ? undefined : context.clock.now() + checkDuration(options.timeout, 'timeout')
    // A value that is not a signal is passed on, for `acquire` to refuse.
    const signal =
      options.signal instanceof AbortSignal ? AbortSignal.any([options.signal, resigned]) : (options.signal ?? resigned)
    while (!resigned.aborted) {
      try {
        const timeout = until === undefined ? undefined : Math.max(0, until - context.clock.now())
        return (await leadership.acquire({ ...options, timeout, signal })) as HeldGrant
      } catch (error) {
        if (resigned.aborted) break
        if (!(error instanceof PetrelError) || error === options.signal?.reason) throw error
        if (context.closed) break
        if (!RETRYABLE_CODES.includes(error.code) || context.clock.now() >= (until ?? Infinity)) throw error
      }
    }
    return undefined
  }

  async function serveTerms<T>(
    work: (grant: Grant) => T | Promise<T>,
    options: LeadOptions,
    resigned: AbortSignal,
  ): Promise<T | undefined> {
    // The next campaign begins only when the last term's work has ended, so that two calls of `work` never overlap.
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
        // If the cluster does not get the release, the end of the lease has the same effect.
        await grant.release().catch(() => undefined)
      }
    }
  }

  /** Calls take effect in order, so the answer to this one shows that the cluster has the release or the withdrawal. */
  const untilClusterHasHeard = (): Promise<unknown> => context.operate({ type: 'skip' }).catch(() => undefined)

  return Object.assign<Holdable, Omit<Election, keyof Holdable>>(leadership, {
    leader: () => readLeader(context, name),
    observe: (listener, options = {}) => observeLeader(context, name, listener, options),
    async lead(work, options = {}) {
      if (typeof work !== 'function') throw new PetrelError('INVALID', 'lead takes a function, and then its options')
      checkOptions(options, ['timeout', 'signal', 'label', 'value'], 'lead')
      context.checkOpen()
      const resignation = new AbortController()
      const served = serveTerms(work, options, resignation.signal).finally(() =>
        resignation.signal.aborted ? untilClusterHasHeard() : undefined,
      )
      // The leadership is never released while `work` runs. If `work` outlasts the grace period, the leadership ends
      // with the lease.
      const resign = async (isProgramInCharge: boolean): Promise<void> => {
        // A program that handles the signal may go on running, and decides for itself when to stop leading.
        if (isProgramInCharge) return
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
      const stopWatching = platform.onTerminate?.(resign)
      return served.finally(stopWatching)
    },
  })
}
