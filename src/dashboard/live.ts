// Gives pages their client, and keeps the values that they read from the cluster up to date.
import type { Client } from 'petrel'
import { createContext } from 'preact'
import { useContext, useEffect, useRef, useState } from 'preact/hooks'
import { assertDefined } from '../base/assert.js'

export const READ_EVERY_MS = 1000
/** The library retries a read for longer than this, so a page must not wait for the error before it warns. */
export const OVERDUE_MS = 3000
const MIN_PAUSE_MS = 100
/** A page pauses this many times as long as a read took, so that a large page cannot keep a node busy. */
const PAUSE_FACTOR = 4
const MAX_PAUSE_MS = 5000

/** Returns the time from one try to the next, which doubles with each failure in a row. */
export const retryIntervalMs = (failures: number): number => Math.min(MAX_PAUSE_MS, READ_EVERY_MS * 2 ** (failures - 1))

export interface Cluster {
  client: Client
  /** Opens another client, with the same token, that stays on one node. */
  connectTo: (endpoint: string) => Promise<Client>
  /** Returns to the sign-in form, because the cluster no longer accepts the token. */
  onTokenRefused: (error: unknown) => void
}

export const ClusterContext = createContext<Cluster | undefined>(undefined)

export const useCluster = (): Cluster => assertDefined(useContext(ClusterContext), 'the cluster')
export const useClient = (): Client => useCluster().client

/** Says how far a page can trust what it last read. */
export interface Freshness {
  /** The time of the last read that succeeded. */
  readAt?: number
  /** The reason why the latest read failed or is overdue. */
  error?: unknown
  /** Whether the value is not being kept up to date, because the tab was hidden or the value is for earlier inputs. */
  isOutdated?: boolean
}

export interface Live<T> extends Freshness {
  /** The result of the last read that succeeded. Show it inside `<Reading>`, which warns when it is old. */
  value?: T
  /** Asks for another read soon. */
  refresh: () => void
}

interface LiveOptions {
  everyMs?: number
  overdueMs?: number
  maxPauseMs?: number
  pauseFactor?: number
}

/**
 * The pace of a read that may pass over every session or much of the history. It pauses twenty times as long as it took,
 * so an open page uses about a twentieth of a node's time at most.
 */
export const SCAN: LiveOptions = { everyMs: 2000, pauseFactor: 20, maxPauseMs: 30_000 }

/** Reads a value repeatedly, one read at a time, while the tab is visible. */
export function useLive<T>(
  read: (client: Client) => Promise<T>,
  inputs: unknown[],
  {
    everyMs = READ_EVERY_MS,
    overdueMs = OVERDUE_MS,
    maxPauseMs = MAX_PAUSE_MS,
    pauseFactor = PAUSE_FACTOR,
  }: LiveOptions = {},
): Live<T> {
  const client = useClient()
  const [state, setState] = useState<Omit<Live<T>, 'refresh'>>({})
  const refresh = useRef<() => void>(() => undefined)
  useEffect(() => {
    let [isMounted, isRefreshWanted] = [true, false]
    // A value that was read for earlier inputs stays until the first read ends, so that the page does not flicker.
    let latest: { value?: T; readAt?: number } = {}
    let wake: () => void = () => undefined
    const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout((wake = resolve), ms))
    const markOutdated = (): void => setState((before) => ({ ...before, isOutdated: true }))
    const fail = (error: unknown): void => void (isMounted && setState({ ...latest, error }))
    let lastError: unknown
    let failures = 0

    /** Resolves to how long the node worked on the read. Time spent waiting through an outage does not count. */
    async function readOnce(): Promise<number> {
      const began = performance.now()
      const overdue = setTimeout(() => fail(lastError ?? new Error('the cluster has not answered yet')), overdueMs)
      try {
        latest = { value: await read(client), readAt: Date.now() }
        const wasFailing = failures > 0
        lastError = undefined
        failures = 0
        if (isMounted) setState(latest)
        return wasFailing ? 0 : performance.now() - began
      } catch (error) {
        failures++
        fail((lastError = error))
        return 0
      } finally {
        clearTimeout(overdue)
      }
    }

    async function loop(): Promise<void> {
      while (isMounted) {
        const began = performance.now()
        isRefreshWanted = false
        refresh.current = () => (isRefreshWanted = true)
        if (document.hidden) markOutdated()
        const tookMs = document.hidden ? 0 : await readOnce()
        await sleep(Math.min(maxPauseMs, Math.max(MIN_PAUSE_MS, pauseFactor * tookMs)))
        refresh.current = () => wake()
        const intervalMs = failures === 0 ? everyMs : retryIntervalMs(failures)
        if (!isRefreshWanted) await sleep(began + intervalMs - performance.now())
      }
    }

    const onVisibilityChange = (): void => refresh.current()
    document.addEventListener('visibilitychange', onVisibilityChange)
    markOutdated()
    void loop()
    return () => {
      isMounted = false
      document.removeEventListener('visibilitychange', onVisibilityChange)
    }
  }, [client, ...inputs])
  return { ...state, refresh: () => refresh.current() }
}
