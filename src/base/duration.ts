/** A duration is a number of milliseconds, or text such as `250ms`, `5s`, `1.5m` or `1h30m`. */
export type Duration = number | string

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }
const PART = /(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?/gy

/** The longest delay that a JavaScript timer honours, rounded down to days. */
export const MAX_DURATION_MS = 24 * 86_400_000
export const DURATION_FORMS = 'milliseconds or text like 500ms, 5s or 2m, up to 24d'
export const AGE_FORMS = 'a number with a unit, such as 30m, 12h or 7d, up to 24d, which is the longest retention'

/** Returns undefined for anything that is not a duration, so that each caller can name its own setting. */
export function toMilliseconds(duration: unknown): number | undefined {
  const ms = typeof duration === 'string' ? fromText(duration.trim()) : duration
  return typeof ms === 'number' && ms >= 0 && ms <= MAX_DURATION_MS ? Math.ceil(ms) : undefined
}

/** The period of a rate is counted in log time and never given to a timer whole, so it may be longer than a duration. */
export const MAX_PERIOD_MS = 366 * 86_400_000
export const PERIOD_FORMS = 'milliseconds or text like 500ms, 1s or 30d, from 1ms to 366d'

/** Reads the period of a rate, a cooldown or a pause. Returns undefined for anything else, which includes zero. */
export function toPeriodMs(period: unknown): number | undefined {
  const ms = typeof period === 'string' ? fromText(period.trim()) : period
  return typeof ms === 'number' && ms > 0 && ms <= MAX_PERIOD_MS ? Math.ceil(ms) : undefined
}

/** A workflow's wait is counted by the cluster and never given to a timer whole, so it may last for ten years. */
export const MAX_WAIT_MS = 3653 * 86_400_000
export const WAIT_FORMS = 'milliseconds or text like 500ms, 2h or 30d, up to ten years (3653d)'

/** Reads how long a workflow waits. Returns undefined for anything that is not such a duration. */
export function toWaitMs(wait: unknown): number | undefined {
  const ms = typeof wait === 'string' ? fromText(wait.trim()) : wait
  return typeof ms === 'number' && ms >= 0 && ms <= MAX_WAIT_MS ? Math.ceil(ms) : undefined
}

/** Writes a period for people to read, with at most two units, such as `250ms`, `1.5s` or `2h30m`. It rounds up. */
export function describePeriod(ms: number): string {
  if (ms < 1000) return `${ms}ms`
  if (ms < 60_000) return `${Math.ceil(ms / 10) / 100}s`
  const [large, small] = ms < 3_600_000 ? ['m', 's'] : ms < 86_400_000 ? ['h', 'm'] : ['d', 'h']
  const [largeMs = NaN, smallMs = NaN] = [UNIT_MS[large], UNIT_MS[small]]
  const rounded = Math.ceil(ms / smallMs) * smallMs
  const rest = (rounded % largeMs) / smallMs
  return `${Math.floor(rounded / largeMs)}${large}${rest > 0 ? `${rest}${small}` : ''}`
}

/** Whether the value is text without a unit, such as `7`. That counts as milliseconds, but may have meant days. */
export const lacksUnit = (duration: unknown): boolean =>
  typeof duration === 'string' && /^[\d.]+$/.test(duration.trim())

function fromText(text: string): number | undefined {
  if (/^\d+$/.test(text)) return Number(text)
  let total = 0
  let consumed = 0
  for (const [part, amount, unit = ''] of text.matchAll(PART)) {
    total += Number(amount) * (UNIT_MS[unit] ?? NaN)
    consumed += part.length
  }
  return consumed > 0 && consumed === text.length ? Math.round(total) : undefined
}
