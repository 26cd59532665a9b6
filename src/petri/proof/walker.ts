// Random walks through a net, by the cluster's own firing rule. A walk proves nothing about the markings that it misses,
// but each marking that it reaches is real, however deep it lies.
import { getOrAdd } from '../../base/collections.js'
import { fire, isEnabled, type Marking, type Net, type Transition } from '../net.js'
import type { Firings } from './state-equation.js'
import type { Work } from './work.js'

/** Is called in each marking of a walk, and returns true to end the walk. */
export type WalkVisitor = (walker: Walker) => boolean

/** The numbers of enabled transitions that a step may compare. With more, a walk keeps to its favourites. */
const CHOICES = [1, 2, 4, 16]
/** Removing detours compares whole markings, so a path is left as it is if that would compare more counts than this. */
const MAX_COUNTS_TO_COMPARE = 5_000_000
const WORK = { step: 60, test: 8 }
const RANDOM_MODULUS = 2 ** 31 - 1

export class Walker {
  marking: Marking = []
  /** The transitions that are enabled in the marking, in no particular order. */
  readonly enabled: number[] = []
  /** The transitions that any walk has found enabled. */
  readonly everEnabled = new Set<number>()
  private steps: number[] = []
  private readonly positions = new Map<number, number>()
  /** For each place, the transitions whose conditions read it. */
  private readonly readers = new Map<number, number[]>()
  /** The seed is fixed, so that a check gives the same result on every run. */
  private seed = 20_240_229

  constructor(
    private readonly net: Net & { transitions: Transition[] },
    private readonly work: Work,
  ) {
    net.transitions.forEach(({ atLeast, below, guard }, transition) => {
      const read = new Set([...[...atLeast, ...below].map(({ place }) => place), ...(guard?.reads ?? [])])
      for (const place of read) getOrAdd(this.readers, place, () => []).push(transition)
    })
  }

  /** The number of steps that the present walk has taken. */
  get length(): number {
    return this.steps.length
  }

  /** Returns the transitions that led to the marking, without the detours that came back to an earlier marking. */
  get path(): number[] {
    const marking = [...this.net.initial]
    const changed = [...new Set(this.steps.flatMap((step) => this.effectOf(step).map(({ place }) => place)))]
    if (changed.length * this.steps.length > MAX_COUNTS_TO_COMPARE) return [...this.steps]
    this.work.spend(WORK.test * changed.length * this.steps.length)
    const keyOf = (): string => changed.map((place) => marking[place]).join()
    const [path, keys] = [[] as number[], [keyOf()]]
    const lengths = new Map([[keyOf(), 0]])
    for (const step of this.steps) {
      fire({ atLeast: [], below: [], effect: this.effectOf(step) }, marking)
      const key = keyOf()
      const earlier = lengths.get(key)
      if (earlier === undefined) lengths.set(key, path.push(step))
      else for (const dropped of keys.splice((path.length = earlier) + 1)) lengths.delete(dropped)
      keys[path.length] = key
    }
    return path
  }

  /**
   * Walks from the initial marking. Each walk draws its own preferences among the transitions, because a walk without
   * any stays near the start. With `plan`, the walk prefers the firings that the plan still lacks.
   */
  walk(maxSteps: number, visit: WalkVisitor, plan: Firings[] = []): void {
    const ranks = this.net.transitions.map(() => this.random(2 ** 30))
    const [choices, repeats] = [CHOICES[this.random(CHOICES.length)] ?? 1, this.random(2) === 0]
    const owed = new Map<number, { firings: { count: number }; sign: number }>()
    for (const { forward, backward, count } of plan) {
      const firings = { count }
      for (const transition of forward) owed.set(transition, { firings, sign: 1 })
      for (const transition of backward) owed.set(transition, { firings, sign: -1 })
    }
    const isOwed = (transition: number): boolean => {
      const debt = owed.get(transition)
      return debt !== undefined && debt.firings.count * debt.sign > 0
    }
    this.restart()
    while (!visit(this) && this.steps.length < maxSteps && this.enabled.length > 0 && !this.work.isSpent) {
      const wanted = plan.length > 0 ? this.enabled.filter(isOwed) : []
      const options = wanted.length > 0 ? wanted : this.enabled
      const last = this.steps.at(-1) ?? -1
      const isRepeated = repeats && (wanted.length === 0 || isOwed(last)) && this.positions.has(last)
      const next = isRepeated && this.random(64) > 0 ? last : this.choose(options, ranks, choices)
      const debt = owed.get(next)
      if (debt) debt.firings.count -= debt.sign
      this.work.spend(WORK.step + (plan.length > 0 ? 4 * this.enabled.length : 0))
      this.take(next)
    }
  }

  private effectOf(transition: number): Transition['effect'] {
    return this.net.transitions[transition]?.effect ?? []
  }

  private choose(options: number[], ranks: number[], choices: number): number {
    let best = -1
    for (let choice = 0; choice < choices; choice++) {
      const option = options[this.random(options.length)] ?? 0
      if ((ranks[option] ?? 0) > (ranks[best] ?? -1)) best = option
    }
    return best
  }

  private restart(): void {
    ;[this.marking, this.steps] = [[...this.net.initial], []]
    this.work.spend(WORK.step * this.net.transitions.length + this.marking.length)
    for (const transition of this.net.transitions.keys()) this.update(transition)
  }

  private take(index: number): void {
    const transition = this.net.transitions[index]
    if (!transition) return
    fire(transition, this.marking)
    this.steps.push(index)
    for (const { place } of transition.effect) for (const reader of this.readers.get(place) ?? []) this.update(reader)
  }

  private update(index: number): void {
    const transition = this.net.transitions[index]
    if (!transition) return
    this.work.spend(WORK.test + transition.atLeast.length)
    const position = this.positions.get(index)
    if (isEnabled(transition, this.marking) === (position !== undefined)) return
    if (position === undefined) {
      this.positions.set(index, this.enabled.push(index) - 1)
      this.everEnabled.add(index)
      return
    }
    const last = this.enabled.pop() ?? 0
    if (last !== index) this.positions.set((this.enabled[position] = last), position)
    this.positions.delete(index)
  }

  /** Returns a whole number below the bound, from the Park-Miller generator. */
  private random(bound: number): number {
    this.seed = (this.seed * 48_271) % RANDOM_MODULUS
    return this.seed % bound
  }
}
