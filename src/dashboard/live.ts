import type { Client } from 'petrel'
import { createContext } from 'preact'
import { useContext, useEffect, useRef, useState } from 'preact/hooks'
import { present } from '../base/assert.js'

const LOOK_EVERY_MS = 1000
const LEAST_GAP_MS = 100
/** A page rests this many times as long as a reading took, so that a large one cannot keep a node busy. */
const REST_FACTOR = 4
const LONGEST_REST_MS = 5000

export const ClusterContext = createContext<Client | undefined>(undefined)

export const useClient = (): Client => present(useContext(ClusterContext), 'the client')

export interface Live<T> {
  /** The last that could be read. */
  value?: T
  error?: unknown
  /** Reads again soon. */
  refresh: () => void
}

/** Reads a value again and again, one reading at a time, and not while the tab is hidden. */
export function useLive<T>(read: (client: Client) => Promise<T>, inputs: unknown[], everyMs = LOOK_EVERY_MS): Live<T> {
  const client = useClient()
  const [state, setState] = useState<Omit<Live<T>, 'refresh'>>({})
  const hurry = useRef<() => void>(() => undefined)
  useEffect(() => {
    let [mounted, hurried] = [true, false]
    let wake: () => void = () => undefined
    const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout((wake = resolve), ms))
    const loop = async (): Promise<void> => {
      while (mounted) {
        const began = performance.now()
        hurried = false
        hurry.current = () => (hurried = true)
        if (!document.hidden) {
          await read(client).then(
            (value) => mounted && setState({ value }),
            (error: unknown) => mounted && setState(({ value }) => ({ value, error })),
          )
        }
        await sleep(Math.min(LONGEST_REST_MS, Math.max(LEAST_GAP_MS, REST_FACTOR * (performance.now() - began))))
        hurry.current = () => wake()
        if (!hurried) await sleep(began + everyMs - performance.now())
      }
    }
    void loop()
    return () => void (mounted = false)
  }, [client, ...inputs])
  return { ...state, refresh: () => hurry.current() }
}
