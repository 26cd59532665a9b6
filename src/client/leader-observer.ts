// Reads who leads an election, once or whenever that changes.
import { decodeLeader, type Leader } from '../api/elections.js'
import { PetrelError } from '../api/errors.js'
import { checkName, checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'

const RETRY_MS = 250

/** The options of `election.observe`. */
export interface ObserveOptions {
  /**
   * Is called if the cluster refuses to name the leader, as when the token does not cover the election. The observation
   * has then stopped. Without this option, the error is an unhandled rejection. An outage is not an error.
   */
  onError?: (error: unknown) => void
}

export async function readLeader(context: ClientContext, name: string): Promise<Leader | undefined> {
  const query = { type: 'leader', election: checkName(name, 'election') } as const
  await context.confirmVersion({ feature: "reading an election's leader", version: 2 })
  const leader = await context.query(query)
  return leader ? decodeLeader(leader) : undefined
}

/**
 * Calls the listener with the present leader, and then with each change. A watch of the election's session says only
 * when to read again. The reads are linearizable and never overlap, so no answer is older than the one before it.
 */
export function observeLeader(
  context: ClientContext,
  name: string,
  listener: (leader: Leader | undefined) => void,
  options: ObserveOptions,
): () => void {
  context.checkOpen()
  if (typeof listener !== 'function') throw new PetrelError('INVALID', 'observe takes a function, and then its options')
  checkOptions(options, ['onError'], 'observe')
  const { onError } = options
  if (onError !== undefined && typeof onError !== 'function')
    throw new PetrelError('INVALID', 'onError: expected a function')
  let reported: { fence: number | undefined } | undefined
  let [isReading, isOutdated, isStopped] = [false, false, false]
  const isOver = (): boolean => isStopped || context.closed

  async function readUntilCurrent(): Promise<void> {
    try {
      while (isOutdated && !isOver()) {
        isOutdated = false
        const leader = await readThroughOutages()
        if (reported && reported.fence === leader?.fence) continue
        reported = { fence: leader?.fence }
        // The listener runs by itself, so that an error which it throws does not end the observation.
        queueMicrotask(() => isOver() || listener(leader))
      }
    } finally {
      isReading = false
    }
  }

  async function readThroughOutages(): Promise<Leader | undefined> {
    for (;;) {
      try {
        return await readLeader(context, name)
      } catch (error) {
        const mayPass = error instanceof PetrelError && (error.code === 'UNAVAILABLE' || error.code === 'LIMIT')
        if (!mayPass || isOver()) throw error
        await context.within(RETRY_MS, () => undefined)
      }
    }
  }

  function refresh(): void {
    isOutdated = true
    if (isReading) return
    isReading = true
    void readUntilCurrent().catch((error: unknown) => {
      if (isOver()) return
      stop()
      if (!onError) throw error
      onError(error)
    })
  }

  const { watch, stop: unwatch } = context.watches.add(`election/${checkName(name, 'election')}`, ({ type }) => {
    if (type === 'started' || type === 'finished') refresh()
  })
  // The events alone would miss a change:
  // 1. A read reports a leader whose `started` event has not arrived yet, and the connection breaks.
  // 2. That leader resigns.
  // 3. The new connection's state equals what the watch last knew, so the watch has no event to report.
  watch.stateListeners.add(refresh)

  function stop(): void {
    isStopped = true
    watch.stateListeners.delete(refresh)
    unwatch()
  }

  refresh()
  return stop
}
