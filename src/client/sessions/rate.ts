// The library's rates.
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { type RecipeTarget, recipeTarget } from '../../api/recipes.js'
import { type Duration, PERIOD_FORMS, toPeriodMs } from '../../base/duration.js'
import { checkCount, checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import { Holdable } from './holdable.js'

/** The options of `client.rate`. Leave out `limit` and `per` if a quota gives them. */
export interface RateOptions {
  /** The most that may be spent in any window of `per`. Every client must give the same number. */
  limit?: number
  /** The length of the window, from 1 ms to 366 days. Every client must give the same length. */
  per?: Duration
  /** How much a request spends. The default is 1. If this is an estimate, correct it with `grant.charge`. */
  cost?: number
}

/** A limit on how much is spent in any window of time. What a grant spends returns after the window, and not before. */
export class Rate extends Holdable {
  readonly #context: ClientContext
  readonly #name: string

  /** @internal */
  constructor(context: ClientContext, name: string, options: RateOptions) {
    const sources = [{ target: () => rateTarget(name, options) }]
    super(context, () => sources)
    this.#context = context
    this.#name = name
  }

  /**
   * Makes every client's requests for this rate wait for the given time, for example after an API has answered 429. A
   * pause that already lasts longer stays as it is.
   */
  async pause(duration: Duration): Promise<void> {
    const name = checkName(this.#name, 'rate')
    await this.#context.operate({ type: 'pause-rate', name, ms: checkPeriod(duration, 'pause') })
  }

  /** Ends the rate's pause, whoever began it. Spent tokens stay spent. If the rate is not paused, nothing changes. */
  async resume(): Promise<void> {
    await this.#context.operate({ type: 'resume-rate', name: checkName(this.#name, 'rate') })
  }
}

function rateTarget(name: string, options: RateOptions): RecipeTarget {
  checkOptions(options, ['limit', 'per', 'cost'], 'rate')
  return recipeTarget('rate', checkName(name, 'rate'), {
    limit: options.limit === undefined ? undefined : checkCount(options.limit, 'limit', LIMITS.initialTokens),
    per: options.per === undefined ? undefined : checkPeriod(options.per, 'per'),
    cost: checkCount(options.cost === undefined ? 1 : options.cost, 'cost', LIMITS.initialTokens),
  })
}

function checkPeriod(period: unknown, subject: string): number {
  const ms = toPeriodMs(period)
  if (ms !== undefined) return ms
  throw new PetrelError('INVALID', `${subject}: expected ${PERIOD_FORMS}, not ${quote(String(period))}`)
}
