import { atMoment, during, type Model } from '../../history/linearizability.js'
import { fenceOf, inFenceOrder, numberIn, type Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'

/**
 * Doubt is kept as counts, and spent only when an answer needs it. As steps that may or may not happen, each call in
 * doubt would double the search.
 */
export interface Tokens {
  /** The fences of the grants that are certainly held. */
  holders: number[]
  /** How many tokens those grants have. */
  held: number
  /** How many grants have been placed. They go in the order of their fences. */
  granted: number
  /** Tokens that may be out, with a grant that was lost or never seen. Each may come back at any moment. */
  strays: number
  /** Tokens that requests in doubt may still take, once. */
  doubts: number
  /** Tokens of requests that are going to time out. Until then, each may have a grant that comes too late. */
  waiting: number
}

const countOf = ({ input }: Operation): number => ('count' in input ? numberIn(input, 'count') : 1)

/**
 * `size` tokens, held `count` at a time through `acquire`, `try` and `release`. A lock has one. A request that
 * `reserves` can wait while tokens are free, and others are then rightly refused.
 */
export function tokenModel(size: number, reserves = (operation: Operation) => countOf(operation) > 1): Model<Tokens> {
  return {
    initial: { holders: [], held: 0, granted: 0, strays: 0, doubts: 0, waiting: 0 },
    steps(operations) {
      const releases = new Map(operations.filter(({ f }) => f === 'release').map((call) => [call.input.fence, call]))
      const grants = inFenceOrder(operations).flatMap((operation, rank) => [
        grant(operation, rank, size),
        endOf(operation, releases.get(fenceOf(operation))),
      ])
      const others = operations.filter(({ f, output }) => (f === 'acquire' || f === 'try') && !('fence' in output))
      const reservers = operations.filter((operation) => operation.f === 'acquire' && reserves(operation))
      const isExcused = (call: Operation): boolean =>
        call.output.refused === true && reservers.some((waiter) => mayWaitDuring(waiter, call))
      return [
        ...grants,
        ...others.filter((call) => !isExcused(call)).flatMap((operation) => withoutGrant(operation, size)),
      ]
    },
  }
}

function mayWaitDuring(waiter: Operation, other: Operation): boolean {
  return waiter.call <= other.return && (waiter.status === 'unknown' || waiter.return >= other.call)
}

function grant(operation: Operation, rank: number, size: number): Step<Tokens> {
  const fence = fenceOf(operation)
  return during(operation, (tokens) => {
    const { holders, granted, strays } = tokens
    const held = tokens.held + countOf(operation)
    if (held > size) {
      const taken = tokens.held === size ? 'every token' : 'too many tokens'
      return `fence ${fence} was granted with ${taken} held, by fence ${holders.join(' and fence ')}`
    }
    if (granted !== rank) return `fence ${fence} was granted before a lower one could be`
    const left = size - held
    return { ...tokens, holders: [...holders, fence], held, granted: granted + 1, strays: Math.min(strays, left) }
  })
}

function endOf(granted: Operation, release: Operation | undefined): Step<Tokens> {
  const fence = fenceOf(granted)
  const count = countOf(granted)
  const letGo = (tokens: Tokens, strays: number): Tokens | string => {
    if (!tokens.holders.includes(fence)) return `fence ${fence} cannot have been granted by then`
    const holders = tokens.holders.filter((other) => other !== fence)
    return { ...tokens, holders, held: tokens.held - count, strays: tokens.strays + strays }
  }
  if (release?.output.released === true) return during(release, (tokens) => letGo(tokens, 0))
  // The token is safe until the lease could run out, unless a release that may have arrived was sent before.
  const safeUntil = Math.min(numberIn(granted.output, 'until'), release?.status === 'unknown' ? release.call : Infinity)
  // A paused client may hear of its grant later than that.
  return {
    ...atMoment(safeUntil, granted, (tokens) => letGo(tokens, count)),
    return: Math.max(safeUntil, granted.return),
  }
}

function withoutGrant(operation: Operation, size: number): Step<Tokens>[] {
  const count = (at: number, what: 'doubts' | 'waiting', change: number): Step<Tokens> =>
    atMoment(at, operation, (tokens) => ({ ...tokens, [what]: tokens[what] + change * countOf(operation) }))
  if (operation.status === 'unknown') return [count(operation.call, 'doubts', 1)]
  if (operation.error === 'TIMEOUT')
    return [count(operation.call, 'waiting', 1), count(operation.return, 'waiting', -1)]
  if (operation.status === 'fail') return []
  const refusal = during<Tokens>(operation, (tokens) => {
    const { held, strays, doubts, waiting } = tokens
    // How many more must have been out for it to be refused.
    const free = size - held - strays - waiting - (countOf(operation) - 1)
    if (free > doubts) return 'it was refused while a token was free'
    return free <= 0 ? tokens : { ...tokens, strays: strays + free, doubts: doubts - free }
  })
  return [{ ...refusal, observes: true }]
}
