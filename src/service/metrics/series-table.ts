export const SERIES_LIMITS = {
  /** The most keys that have series of their own. */
  keys: 100,
  /** Until this many keys have series, a key gets them when it is first seen. */
  keysAtFirstUse: 50,
  /** After that, a key needs this many uses, so that names which are used once cannot fill the table. */
  usesToQualify: 10,
  /** The most keys whose uses are counted while they have no series. */
  candidates: 1000,
  /** A full table replaces at most one key in this time, because Prometheus has to store every series that it has seen. */
  replacementMs: 60_000,
  /** A key can be replaced only after it has not been used for this long. */
  idleMs: 15 * 60_000,
} as const

/** Keeps series for a bounded number of keys, and never takes them from a key that is in use. */
export class SeriesTable<Series> {
  private readonly members = new Map<string, { series: Series; lastUsed: number }>()
  private readonly candidates = new Map<string, number>()
  private nextReplacement = -Infinity

  constructor(
    private readonly create: (key: string) => Series,
    private readonly now: () => number,
  ) {}

  get all(): Series[] {
    return [...this.members.values()].map(({ series }) => series)
  }

  /** Counts uses of a key, and returns its series, or undefined if it has none. */
  use(key: string, uses = 1): Series | undefined {
    const member = this.members.get(key)
    if (member) {
      if (uses > 0) member.lastUsed = this.now()
      return member.series
    }
    if (this.members.size < SERIES_LIMITS.keysAtFirstUse) return this.admit(key)
    if (uses === 0) return undefined
    const total = (this.candidates.get(key) ?? 0) + uses
    const qualifies = total >= SERIES_LIMITS.usesToQualify
    if (qualifies && this.members.size < SERIES_LIMITS.keys) return this.admit(key)
    this.candidates.set(key, total)
    if (qualifies) this.replaceIdleMember()
    if (this.candidates.size > SERIES_LIMITS.candidates) this.thinCandidates()
    return this.members.get(key)?.series
  }

  private admit(key: string): Series {
    const series = this.create(key)
    this.candidates.delete(key)
    this.members.set(key, { series, lastUsed: this.now() })
    return series
  }

  /** Gives the place of the key that has been idle longest to the most used candidate, if that is allowed now. */
  private replaceIdleMember(): void {
    const now = this.now()
    if (now < this.nextReplacement) return
    this.nextReplacement = now + SERIES_LIMITS.replacementMs
    const [idlest, { lastUsed }] = [...this.members].reduce((a, b) => (b[1].lastUsed < a[1].lastUsed ? b : a))
    if (now - lastUsed < SERIES_LIMITS.idleMs) return
    const [busiest] = [...this.candidates].reduce((a, b) => (b[1] > a[1] ? b : a))
    this.members.delete(idlest)
    this.admit(busiest)
  }

  /** Takes one use from each candidate, as the Misra-Gries algorithm does. Only frequently used keys stay. */
  private thinCandidates(): void {
    for (const [key, uses] of this.candidates) {
      if (uses > 1) this.candidates.set(key, uses - 1)
      else this.candidates.delete(key)
    }
  }
}
