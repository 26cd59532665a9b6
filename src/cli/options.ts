import { userInfo } from 'node:os'
import { InvalidArgumentError } from 'commander'

export interface ClientFlags {
  endpoints?: string
  tokenFile?: string
  ca?: string
  tls?: boolean
  json?: boolean
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text)
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`)
  }
}

export function text(value: string): string {
  // With NAME unset, `--lock $NAME -- job` would run the job under a lock named "--".
  if (value.startsWith('--')) throw new InvalidArgumentError('Its value is missing.')
  return value
}

export function once<T>(parse: (value: string) => T): (value: string, earlier: T | undefined) => T {
  return (value, earlier) => {
    if (earlier !== undefined) throw new InvalidArgumentError('It may be given only once.')
    return parse(value)
  }
}

export function repeated<T>(parse: (value: string) => T): (value: string, earlier: T[] | undefined) => T[] {
  return (value, earlier = []) => [...earlier, parse(value)]
}

export type ByFlags = ClientFlags & { by?: string }

export const personOf = ({ by }: ByFlags): string => by ?? userInfo().username

export const positive = wholeNumber(1, Number.MAX_SAFE_INTEGER)
