import { atMoment, during, type Model } from '../../history/linearizability.js'
import { fenceOf, inFenceOrder, numberIn, type Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'

/**
 * Doubt is kept as counts, and spent only when an answer needs it. As steps that may or may not happen, each call in
 * doubt would double the search.
 */
interface Tokens {
  /** The fences of the grants that are certainly held. */
  holders: number[]
  /** How many grants have been placed. They go in the order of their fences. */
  granted: number
  /** Tokens that may be out, with a grant that was lost or never seen. Each may come back at any moment. */
  strays: number
  /** Requests in doubt, each of which may still take a token, once. */
  doubts: number
  /** Requests that are going to time out. Until then, each may have a grant that comes too late. */
  waiting: number
}

/** `size` tokens, held one at a time through `acquire`, `try` and `release`. A lock has one. */
export function tokenModel(size: number): Model<Tokens> {
  return {
    initial: { holders: [], granted: 0, strays: 0, doubts: 0, waiting: 0 },
    steps(operations) {
      const releases = new Map(operations.filter(({ f }) => f === 'release').map((call) => [call.input.fence, call]))
      const grants = inFenceOrder(operations).flatMap((operation, rank) => [
        grant(operation, rank, size),
        endOf(operation, releases.get(fenceOf(operation))),
      ])
      const others = operations.filter(({ f, output }) => (f === 'acquire' || f === 'try') && !('fence' in output))
      return [...grants, ...others.flatMap((operation) => withoutGrant(operation, size))]
    },
  }
}

function grant(operation: Operation, rank: number, size: number): Step<Tokens> {
  const fence = fenceOf(operation)
  return during(operation, (tokens) => {
    const { holders, granted, strays } = tokens
    if (holders.length === size) {
      return `fence ${fence} was granted with every token held, by fence ${holders.join(' and fence ')}`
    }
    if (granted !== rank) return `fence ${fence} was granted before a lower one could be`
    const left = size - holders.length - 1
    return { ...tokens, holders: [...holders, fence], granted: granted + 1, strays: Math.min(strays, left) }
  })
}

function endOf(granted: Operation, release: Operation | undefined): Step<Tokens> {
  const fence = fenceOf(granted)
  const letGo = (tokens: Tokens, strays: number): Tokens | string =>
    tokens.holders.includes(fence)
      ? { ...tokens, holders: tokens.holders.filter((held) => held !== fence), strays: tokens.strays + strays }
      : `fence ${fence} cannot have been granted by then`
  if (release?.output.released === true) return during(release, (tokens) => letGo(tokens, 0))
  // The token is safe until the lease could run out, unless a release that may have arrived was sent before.
  const safeUntil = Math.min(numberIn(granted.output, 'until'), release?.status === 'unknown' ? release.call : Infinity)
  // A paused client may hear of its grant later than that.
  return { ...atMoment(safeUntil, granted, (tokens) => letGo(tokens, 1)), return: Math.max(safeUntil, granted.return) }
}

function withoutGrant(operation: Operation, size: number): Step<Tokens>[] {
  const count = (at: number, what: 'doubts' | 'waiting', change: number): Step<Tokens> =>
    atMoment(at, operation, (tokens) => ({ ...tokens, [what]: tokens[what] + change }))
  if (operation.status === 'unknown') return [count(operation.call, 'doubts', 1)]
  if (operation.error === 'TIMEOUT')
    return [count(operation.call, 'waiting', 1), count(operation.return, 'waiting', -1)]
  if (operation.status === 'fail') return []
  const refusal = during<Tokens>(operation, (tokens) => {
    const { holders, strays, doubts, waiting } = tokens
    const free = size - holders.length - strays - waiting
    if (free > doubts) return 'it was refused while a token was free'
    return free <= 0 ? tokens : { ...tokens, strays: strays + free, doubts: doubts - free }
  })
  return [{ ...refusal, observes: true }]
}
