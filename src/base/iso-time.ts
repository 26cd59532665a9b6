export const TIME_FORMS =
  'a date and time with an offset from UTC, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00+01:00'

const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))$/

/**
 * Reads an ISO 8601 time as milliseconds since 1970, rounded up. Returns undefined for anything else. The offset is
 * required, because a time without one would depend on the zone of the host that reads it.
 */
export function parseIsoTime(text: string): number | undefined {
  const match = ISO_TIME.exec(text)
  if (!match) return undefined
  const [, date, hourAndMinute, second = '00', fraction = '', sign, offsetHours = 0, offsetMinutes = 0] = match
  const asUtc = `${date}T${hourAndMinute}:${second}.000Z`
  const time = Date.parse(asUtc)
  // `Date.parse` takes 30 February for a day in March, so the time must also be written back as it was read.
  if (Number.isNaN(time) || new Date(time).toISOString() !== asUtc) return undefined
  const offsetMs = (Number(offsetHours) * 60 + Number(offsetMinutes)) * 60_000
  return time + Math.ceil(Number(fraction.padEnd(9, '0')) / 1e6) + (sign === '-' ? offsetMs : -offsetMs)
}

/** Writes milliseconds since 1970 as an ISO 8601 time in UTC. It reads no clock, so the state machine may call it. */
export const toIsoTime = (time: number): string => new Date(time).toISOString()
