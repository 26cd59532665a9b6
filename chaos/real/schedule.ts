import { Dice } from '../random.js'

const OVERLAP_SHARE = 0.4
const LAG_MS = 700
const CALM_MS = { least: 200, most: 900 }

export interface PlannedFault {
  name: string
  /** How long after the start of its round it strikes. */
  lagMs: number
  /** Fixes its targets and its length. */
  seed: number
}

/** One fault or two that overlap, after a calm. */
export interface Round {
  calmMs: number
  faults: PlannedFault[]
}

/** Deals from a deck that is shuffled again only when it is empty, so that every fault comes early. */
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
