import { quote } from '../../api/errors.js'
import { assertDefined } from '../../base/assert.js'
import { type Marking, obstacleTo, tokensIn } from '../../petri/net.js'
import type { Model, ModelAction } from './model.js'
import type { Finding } from './report.js'
import { replay } from './trace.js'

const MAX_NAMES = 8
const TOO_FEW_PARTICIPANTS = 'its group needs more participants than the max of its roles allows'

const HINTS = {
  deadlock: 'if stopping here is proper, say so with final',
  dead: 'params count as fixed, so an action that only session set would allow needs force',
  running:
    'nothing limits how many run at once, and a guard sees no output of those still running; have it take or hold a token',
}

/** Steps that can be repeated for ever after a path, and that add tokens to some places each time. */
interface Growth {
  path: number[]
  repeat: number[]
  places: number[]
}

/** Writes findings for people to read, with names, traces and reasons. A path lists transitions of the model. */
export class FindingWriter {
  constructor(
    private readonly model: Model,
    /** The most steps that a trace shows. The middle of a longer trace is left out. */
    private readonly maxSteps: number,
  ) {}

  deadlock(path: number[], count = 1): Finding {
    const message = `deadlock${count > 1 ? ` (the nearest of ${count})` : ''}`
    return {
      kind: 'deadlock',
      message,
      names: [],
      ...this.follow(path, this.model.actions),
      ...this.hint(HINTS.deadlock),
    }
  }

  violation(invariant: string, path: number[], circumstance = ''): Finding {
    const message = `broken invariant${circumstance}: ${invariant}`
    return { kind: 'invariant', message, names: [], ...this.follow(path) }
  }

  /**
   * Reports the unbounded places. An action that takes no tokens can run any number of times at once, so its `running`
   * counter is unbounded too. Such counters are reported only if no declared place is unbounded.
   */
  unbounded(growths: Growth[]): Finding[] {
    const ofDeclared = growths
      .map((growth) => ({ ...growth, places: growth.places.filter((place) => place < this.model.declared) }))
      .filter(({ places }) => places.length > 0)
    return (ofDeclared.length > 0 ? ofDeclared : growths).map((growth) => this.growth(growth))
  }

  /**
   * Reports an action that can start in no reachable state, with the likeliest reason. A complete search also knows the
   * most tokens that each place ever holds.
   */
  dead(action: ModelAction, maxTokens?: Marking): Finding {
    const { model } = this
    const most = (place: number): number => (maxTokens ? tokensIn(maxTokens, place) : Infinity)
    const short = action.conditions.atLeast.find(({ place, weight }) => most(place) < weight)
    let reason = `at first it ${this.obstacle(action, model.net.initial) ?? 'has nobody in its role to ask for it'}`
    if (action.start === undefined) reason = TOO_FEW_PARTICIPANTS
    else if (short) {
      const holds = most(short.place) === 0 ? 'is always empty' : `never holds more than ${most(short.place)}`
      reason = `it needs ${short.weight} in ${quote(this.nameOf(short.place))}, which ${holds}`
    }
    const [noun, verb] = model.source === 'net' ? ['transition', 'fire'] : ['action', 'start']
    const message = `dead ${noun}: ${quote(action.name)} can never ${verb}; ${reason}`
    return {
      kind: 'dead-action',
      message,
      names: [action.name],
      trace: [],
      ...this.hint(short ? undefined : HINTS.dead),
    }
  }

  trap(path: number[], lost: ModelAction[]): Finding {
    const names = lost.map(({ name }) => name)
    const message = `${listed(names)} can never ${this.model.source === 'net' ? 'fire' : 'start'} again`
    return { kind: 'never-again', message, names, ...this.follow(path, lost) }
  }

  private growth({ path, repeat, places }: Growth): Finding {
    const names = places.map((place) => this.nameOf(place))
    const { trace, marking } = replay(this.model, path, this.maxSteps)
    return {
      kind: 'unbounded',
      message: `unbounded: ${listed(names)} can grow without limit`,
      names,
      trace,
      repeat: replay(this.model, repeat, this.maxSteps, marking).trace,
      ...this.hint(places.some((place) => place >= this.model.declared) ? HINTS.running : undefined),
    }
  }

  private hint(hint: string | undefined): Pick<Finding, 'hint'> {
    return hint === undefined || this.model.source === 'net' ? {} : { hint }
  }

  /** Describes a path and the marking at its end, with the reason why each of the `blocked` actions cannot go on. */
  private follow(path: number[], blocked?: ModelAction[]): Pick<Finding, 'trace' | 'marking' | 'blocked'> {
    const { trace, marking } = replay(this.model, path, this.maxSteps)
    const marked = marking.flatMap((tokens, place): [string, number][] =>
      tokens === 0 ? [] : [[this.nameOf(place), tokens]],
    )
    const reasons = blocked?.map((action): [string, string] => [action.name, this.reasonOf(action, marking)])
    return { trace, marking: Object.fromEntries(marked), ...(reasons && { blocked: Object.fromEntries(reasons) }) }
  }

  private reasonOf(action: ModelAction, marking: Marking): string {
    if (action.start === undefined) return TOO_FEW_PARTICIPANTS
    const isSelfLoop = !this.model.steps[action.start]?.isProgress
    return this.obstacle(action, marking) ?? (isSelfLoop ? 'changes nothing' : 'has nobody in its role to ask for it')
  }

  private obstacle({ conditions, synchronized }: ModelAction, marking: Marking): string | undefined {
    const obstacle = obstacleTo(conditions, marking)
    if (!obstacle) return undefined
    const needs = synchronized ? 'needs, with its group,' : 'needs'
    if (obstacle.kind === 'guard') return `${needs} ${obstacle.guard.text}, which is false`
    const { place, weight } = obstacle.arc
    const wanted = obstacle.kind === 'short' ? weight : weight === 1 ? 'nothing' : `fewer than ${weight}`
    return `${needs} ${wanted} in ${quote(this.nameOf(place))}, which has ${tokensIn(marking, place)}`
  }

  private nameOf(place: number): string {
    return assertDefined(this.model.net.places[place], 'the place')
  }
}

export function listed(names: string[]): string {
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : ''
  return names.slice(0, MAX_NAMES).map(quote).join(', ') + more
}
