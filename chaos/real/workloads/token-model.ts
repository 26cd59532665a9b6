import { atMoment, during, type Model } from '../../history/linearizability.js'
import { fenceOf, inFenceOrder, numberIn, type Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'

/**
 * The state of a pool of tokens. Calls with an unknown outcome are kept as counts, which are used up only when a
 * response needs them as its explanation. If each such call were an optional step, it would double the search.
 */
export interface Tokens {
  /** The fences of the grants that are certainly held. */
  holders: number[]
  /** The number of tokens that the grants in `holders` have. */
  held: number
  /** The number of grants that have been placed. Grants are placed in the order of their fences. */
  granted: number
  /** The number of tokens that a lost or unseen grant may still hold. Each of them may come back at any moment. */
  strays: number
  /**
   * The number of tokens that requests with an unknown outcome may still take. Each request can take its tokens only
   * once.
   */
  doubts: number
  /**
   * The number of tokens wanted by requests that will time out. Until it times out, such a request may hold a grant
   * that reaches its client too late.
   */
  waiting: number
}

const countOf = ({ input }: Operation): number => ('count' in input ? numberIn(input, 'count') : 1)

/**
 * Models `size` tokens that are held `count` at a time through `acquire`, `try` and `release`. A lock has one token. A
 * request for which `reserves` is true can wait while tokens are free, and it is then correct to refuse others.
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
  // No release was confirmed. The tokens are certainly held until the lease could expire, or until a release with an
  // unknown outcome was sent, whichever is earlier.
  const safeUntil = Math.min(numberIn(granted.output, 'until'), release?.status === 'unknown' ? release.call : Infinity)
  // A paused client may hear of its grant only after `safeUntil`, so the step may be placed as late as that.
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
    // `free` is the number of further tokens that must have been taken to justify the refusal.
    const free = size - held - strays - waiting - (countOf(operation) - 1)
    if (free > doubts) return 'it was refused while a token was free'
    return free <= 0 ? tokens : { ...tokens, strays: strays + free, doubts: doubts - free }
  })
  return [{ ...refusal, observes: true }]
}
