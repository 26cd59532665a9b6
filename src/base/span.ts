// Writes a length of time that has passed, for the command line and the dashboard.

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const

/** Writes a length of time in its two largest units, such as `1h05m` or `42s`. */
export function describeSpan(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`
  const seconds = Math.floor(ms / 1000)
  const at = UNITS.findIndex(([, size]) => seconds >= size)
  const [[unit, size] = UNITS[3], smaller] = UNITS.slice(at)
  const rest = smaller ? `${String(Math.floor((seconds % size) / smaller[1])).padStart(2, '0')}${smaller[0]}` : ''
  return `${Math.floor(seconds / size)}${unit}${rest}`
}
