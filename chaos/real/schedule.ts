import { Prng } from '../random.js'

const OVERLAP_SHARE = 0.4
const LAG_MS = 700
const PAUSE_MS = { min: 200, max: 900 }

export interface PlannedFault {
  name: string
  /** How long after the start of its round the fault is injected. */
  lagMs: number
  /** The seed that determines the fault's targets and its length. */
  seed: number
}

/** A round is a pause without faults, followed by one fault or by two that overlap. */
export interface Round {
  pauseMs: number
  faults: PlannedFault[]
}

/**
 * Yields rounds of faults for ever. Faults are taken from a shuffled list that is refilled only when it is empty, so
 * that every fault occurs early in the run.
 */
export function* schedule(seed: number, names: string[]): Generator<Round, never> {
  const prng = new Prng(~seed)
  let remaining: string[] = []
  const nextFault = (lagMs: number): PlannedFault[] => {
    if (remaining.length === 0) remaining = prng.shuffled(names)
    return remaining.splice(0, 1).map((name) => ({ name, lagMs, seed: Math.floor(prng.next() * 2 ** 31) }))
  }
  for (;;) {
    const faults = [...nextFault(0), ...(prng.chance(OVERLAP_SHARE) ? nextFault(prng.whole(0, LAG_MS)) : [])]
    yield { pauseMs: prng.whole(PAUSE_MS.min, PAUSE_MS.max), faults }
  }
}
