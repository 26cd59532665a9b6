// Formats numbers, times and users' values for display.

export const counted = (count: number): string => count.toLocaleString()
export const figure = (value: number): string => value.toLocaleString(undefined, { maximumSignificantDigits: 3 })
/** Formats a time with non-breaking spaces, so that a narrow table keeps it on one line. */
export const timeOf = (ms: number): string =>
  new Date(ms).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' }).replaceAll(' ', '\u00a0')
/** Formats a time with the browser's zone, for places that also name another zone. */
export const zonedTimeOf = (ms: number): string =>
  new Date(ms).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long' })
export const clipped = (text: string, length: number): string =>
  text.length > length ? `${[...text.slice(0, 2 * length)].slice(0, length - 1).join('')}…` : text
