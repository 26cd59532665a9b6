import type { Scope } from '../../api/admin.js'
import { assemble } from '../../api/assemble.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { type ListResults, type ListQuery, PAGE_LIMITS } from '../../api/lists.js'
import type { Clock } from '../../base/clock.js'
import type { ListPosition } from '../../machine/core/listing.js'
import type { Machine } from '../../machine/machine.js'
import { listingOf } from './listings.js'
import { pageBounds, readPage } from './pages.js'

const PARKED_PER_ANSWER = 64

/** Work items can be large, so an answer ends with the item that brings it to this many characters. */
const WORKLIST_ANSWER_LENGTH = 1024 * 1024

/**
 * Returns how many items the query wants. Some queries ask only for the start of a list, and their callers continue
 * after the last item until an answer is empty.
 */
function itemsAskedFor(query: ListQuery): number {
  if (query.type === 'sessions') return query.limit ?? Infinity
  if (query.type === 'parked') return PARKED_PER_ANSWER
  return ['runs', 'items', 'worklist', 'incidents'].includes(query.type) ? LIMITS.page : Infinity
}

export function tooLong(what: string, maxLength: number): PetrelError {
  const remedy = 'use a client library that reads it in pages, or the paged routes over HTTP'
  return new PetrelError('LIMIT', `${what} is longer than ${maxLength / 2 ** 20} MiB, so ${remedy}`)
}

/** Collects the answer to a query that takes no cursor, one page at a time, so that other work can run in between. */
export class WholeRead {
  private readonly items: unknown[] = []
  private length = 0
  private rest: ListPosition | undefined = []

  constructor(
    private readonly scope: Scope,
    private readonly query: ListQuery,
  ) {}

  get isComplete(): boolean {
    const hasEnough = this.query.type === 'worklist' && this.length >= WORKLIST_ANSWER_LENGTH
    return !this.rest || hasEnough || this.items.length >= itemsAskedFor(this.query)
  }

  /**
   * Reads a page and returns the work that it took. Throws `LIMIT` once the answer is too long to send in one piece.
   */
  readNextPage(machine: Machine, clock: Clock): number {
    const { scope, query } = this
    const bounds = pageBounds(clock, itemsAskedFor(query) - this.items.length)
    const page = readPage(listingOf(machine, scope, { of: query }), this.rest ?? [], bounds)
    this.items.push(...page.items)
    this.length += page.length
    this.rest = page.rest
    if (this.length > PAGE_LIMITS.wholeLength) throw tooLong(`the answer to "${query.type}"`, PAGE_LIMITS.wholeLength)
    return page.work
  }

  answer(): ListResults[keyof ListResults] {
    return assemble(this.query.type, this.items as never[])
  }
}
