// Lets workers, group instances and leaders wind down before SIGTERM or SIGINT ends the process.
import { constants } from 'node:os'

const SIGNALS = ['SIGTERM', 'SIGINT'] as const
type StopSignal = (typeof SIGNALS)[number]

/** Marks this module's listener, so that two copies of the library do not take each other's for the program's. */
const LIBRARY_LISTENER = Symbol.for('petrel termination listener')

/**
 * The same signal within this time counts as a copy of the first. Ctrl-C reaches the whole process group, and a parent
 * such as npm then forwards the signal as well.
 */
const COPY_WITHIN_MS = 1000

const hooks = new Set<(isProgramInCharge: boolean) => Promise<void>>()
let isWindingDown = false
let firstSignal: { name: StopSignal; at: number } | undefined
let isListening = false

/**
 * The package `signal-exit`, which `execa` and many others use, listens only to observe the end of the process. It kills
 * the process as soon as no other listener is left. Versions 3 and 4 each publish how many of their copies listen.
 */
function countSignalExitListeners(): number {
  const version3: unknown = Reflect.get(process, '__signal_exit_emitter__')
  const version4: unknown = Reflect.get(globalThis, Symbol.for('signal-exit emitter'))
  const countOf = (emitter: unknown): number => (emitter as { count?: number } | undefined)?.count ?? 0
  return countOf(version3) + countOf(version4)
}

function isHandledByProgram(signal: StopSignal): boolean {
  const others = process.listeners(signal).filter((listener) => !(LIBRARY_LISTENER in listener))
  return others.length > countSignalExitListeners()
}

/** Ends the process as the signal would have, had this module not been listening. */
function endProcess(signal: StopSignal): void {
  // Another copy of the library is still winding down, and ends the process when it has finished.
  if (process.listeners(signal).some((listener) => LIBRARY_LISTENER in listener)) return
  // If `signal-exit` listens, it now runs its callbacks and raises the signal itself.
  if (!process.emit(signal, signal)) process.kill(process.pid, signal)
  // The kernel discards a signal for which process 1, as in a container, has no handler.
  if (process.pid === 1) process.exit(128 + constants.signals[signal])
}

const onSignal = Object.assign(
  (signal: StopSignal): void => {
    const isProgramInCharge = isHandledByProgram(signal)
    // A program that handles Ctrl-C may mean to carry on, whereas SIGTERM always asks it to stop.
    if (signal === 'SIGINT' && isProgramInCharge) return
    if (isWindingDown) {
      if (signal === firstSignal?.name && performance.now() - firstSignal.at < COPY_WITHIN_MS) return
      setListening(false)
      if (!isProgramInCharge) endProcess(signal)
      return
    }
    // The listener stays meanwhile, or `signal-exit` would find itself alone and kill the process.
    isWindingDown = true
    firstSignal = { name: signal, at: performance.now() }
    void Promise.allSettled([...hooks].map(async (hook) => hook(isProgramInCharge))).then(() => {
      isWindingDown = false
      setListening(isProgramInCharge && hooks.size > 0)
      if (!isProgramInCharge) endProcess(signal)
    })
  },
  { [LIBRARY_LISTENER]: true },
)

function setListening(wanted: boolean): void {
  if (wanted === isListening) return
  isListening = wanted
  for (const signal of SIGNALS) {
    // The listener goes first, so that it still sees a listener that the program has added with `once`.
    if (wanted) process.prependListener(signal, onSignal as NodeJS.SignalsListener)
    else process.off(signal, onSignal)
  }
}

/** Makes SIGTERM and SIGINT wait for a duty, until the returned function is called. A second signal does not wait. */
export function onTerminate(hook: (isProgramInCharge: boolean) => Promise<void>): () => void {
  hooks.add(hook)
  if (!isWindingDown) setListening(true)
  return () => {
    hooks.delete(hook)
    if (!isWindingDown) setListening(hooks.size > 0)
  }
}
