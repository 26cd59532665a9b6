// Remembers which ticks a schedule has handled. One "latest tick" would not be enough: after a clock has jumped years
// ahead and been corrected, it would keep the schedule silent for those years.

/** The times from `from` until just before `until`. */
export type TickRange = [from: number, until: number]

export const MAX_RANGES = 8

/** Returns the sorted ranges with one more added. Ranges that touch become one. */
export function withRange(ranges: TickRange[], [from, until]: TickRange): TickRange[] {
  const before = ranges.filter(([, end]) => end < from)
  const after = ranges.filter(([start]) => start > until)
  const touching = ranges.slice(before.length, ranges.length - after.length).flat()
  const added: TickRange = [Math.min(from, ...touching), Math.max(until, ...touching)]
  const all = [...before, added, ...after]
  return all.length > MAX_RANGES ? withoutSmallestGap(all, added) : all
}

/**
 * Joins two neighbours, so that the missed ticks between them count as handled. That can never repeat a tick. The gaps
 * beside the newest range are kept, because a clock that is corrected returns to one of them.
 */
function withoutSmallestGap(ranges: TickRange[], newest: TickRange): TickRange[] {
  let best = { at: 0, gap: Infinity, joined: newest }
  for (const [at, range] of ranges.entries()) {
    const next = ranges[at + 1]
    if (!next || range === newest || next === newest) continue
    const gap = next[0] - range[1]
    if (gap < best.gap) best = { at, gap, joined: [range[0], next[1]] }
  }
  return [...ranges.slice(0, best.at), best.joined, ...ranges.slice(best.at + 2)]
}
