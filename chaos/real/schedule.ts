import { Dice } from '../random.js'

const OVERLAP_SHARE = 0.4
const LAG_MS = 700
const CALM_MS = { least: 200, most: 900 }

export interface PlannedFault {
  name: string
  /** How long after the start of its round the fault is injected. */
  lagMs: number
  /** The seed that determines the fault's targets and its length. */
  seed: number
}

/** A round is a pause without faults, followed by one fault or by two that overlap. */
export interface Round {
  calmMs: number
  faults: PlannedFault[]
}

/**
 * Yields rounds of faults for ever. Faults are taken from a shuffled list that is refilled only when it is empty, so
 * that every fault occurs early in the run.
 */
export function* schedule(seed: number, names: string[]): Generator<Round, never> {
  const dice = new Dice(~seed)
  let deck: string[] = []
  const deal = (lagMs: number): PlannedFault[] => {
    if (deck.length === 0) deck = dice.shuffled(names)
    return deck.splice(0, 1).map((name) => ({ name, lagMs, seed: Math.floor(dice.next() * 2 ** 31) }))
  }
  for (;;) {
    const faults = [...deal(0), ...(dice.chance(OVERLAP_SHARE) ? deal(dice.whole(0, LAG_MS)) : [])]
    yield { calmMs: dice.whole(CALM_MS.least, CALM_MS.most), faults }
  }
}
