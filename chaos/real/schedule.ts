import { seededRandom } from '../sim/random.js'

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

export function shuffled<T>(items: readonly T[], random: () => number): T[] {
  const drawn = items.map((item) => ({ item, place: random() }))
  return drawn.sort((a, b) => a.place - b.place).map(({ item }) => item)
}

export const between = (least: number, most: number, random: () => number): number =>
  Math.round(least + random() * (most - least))

/** Deals from a deck that is shuffled again only when it is empty, so that every fault comes early. */
export function* schedule(seed: number, names: string[]): Generator<Round, never> {
  const random = seededRandom(~seed)
  let deck: string[] = []
  const deal = (lagMs: number): PlannedFault[] => {
    if (deck.length === 0) deck = shuffled(names, random)
    return deck.splice(0, 1).map((name) => ({ name, lagMs, seed: Math.floor(random() * 2 ** 31) }))
  }
  for (;;) {
    const faults = [...deal(0), ...(random() < OVERLAP_SHARE ? deal(between(0, LAG_MS, random)) : [])]
    yield { calmMs: between(CALM_MS.least, CALM_MS.most, random), faults }
  }
}
