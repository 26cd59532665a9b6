import { quote } from '../../api/errors.js'
import { assertDefined } from '../../base/assert.js'
import { type Marking, obstacleTo, tokensIn } from '../../petri/net.js'
import type { Pump } from '../../petri/search/growth.js'
import type { DeadlockAnalysis } from './deadlocks.js'
import type { ModelAction } from './model.js'
import type { Finding, TraceStep } from './report.js'
import type { SearchResult } from './search-result.js'

const MAX_NAMES = 8
const TOO_FEW_PARTICIPANTS = 'its group needs more participants than the max of its roles allows'

const HINTS = {
  deadlock: 'if stopping here is proper, say so with final',
  dead: 'params count as fixed, so an action that only session set would allow needs force',
  running:
    'nothing limits how many run at once, and a guard sees no output of those still running; have it take or hold a token',
}

/** Turns the results of a search into findings for people to read, with names, traces and reasons. */
export class FindingWriter {
  constructor(
    private readonly search: SearchResult,
    /** The most steps that a trace shows. The middle of a longer trace is left out. */
    private readonly maxSteps: number,
  ) {}

  deadlock({ nearestDeadlock, deadlocks }: DeadlockAnalysis): Finding {
    const message = `deadlock${deadlocks > 1 ? ` (the nearest of ${deadlocks})` : ''}`
    const blocked = this.blocked(this.search.model.actions, nearestDeadlock)
    return {
      kind: 'deadlock',
      message,
      names: [],
      ...this.traceTo(nearestDeadlock),
      blocked,
      ...this.hint(HINTS.deadlock),
    }
  }

  violation(invariant: string, state: number, circumstance = ''): Finding {
    const message = `broken invariant${circumstance}: ${invariant}`
    return { kind: 'invariant', message, names: [], ...this.traceTo(state) }
  }

  /**
   * Reports the unbounded places. An action that takes no tokens can run any number of times at once, so its `running`
   * counter is unbounded too. Such counters are reported only if no declared place is unbounded.
   */
  unbounded(): Finding[] {
    const { exploration, model } = this.search
    const isDeclared = (place: number): boolean => place < model.declared
    const ofDeclared = exploration.pumps
      .map((pump) => ({ ...pump, places: pump.places.filter(isDeclared) }))
      .filter(({ places }) => places.length > 0)
    return (ofDeclared.length > 0 ? ofDeclared : exploration.pumps).map((pump) => this.pump(pump))
  }

  /** Reports an action that can start in no reachable state, with the likeliest reason. */
  dead(action: ModelAction): Finding {
    const { model, graph } = this.search
    const most = (place: number): number => tokensIn(graph.maxTokens, place)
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

  trap({ state, lost }: DeadlockAnalysis['traps'][number]): Finding {
    const names = lost.map(({ name }) => name)
    const message = `${listed(names)} can never ${this.search.model.source === 'net' ? 'fire' : 'start'} again`
    return { kind: 'never-again', message, names, ...this.traceTo(state), blocked: this.blocked(lost, state) }
  }

  private pump({ from, to, places }: Pump): Finding {
    const { graph } = this.search
    const names = places.map((place) => this.nameOf(place))
    const message = `unbounded: ${listed(names)} can grow without limit`
    const repeat = this.trace(graph.pathTo(to).slice(graph.pathTo(from).length))
    return {
      kind: 'unbounded',
      message,
      names,
      trace: this.trace(graph.pathTo(from)),
      repeat,
      ...this.hint(places.some((place) => place >= this.search.model.declared) ? HINTS.running : undefined),
    }
  }

  private hint(hint: string | undefined): Pick<Finding, 'hint'> {
    return hint === undefined || this.search.model.source === 'net' ? {} : { hint }
  }

  private traceTo(state: number): Pick<Finding, 'trace' | 'marking'> {
    const { graph } = this.search
    const marked = graph
      .markingOf(state)
      .flatMap((tokens, place): [string, number][] => (tokens > 0 ? [[this.nameOf(place), tokens]] : []))
    return { trace: this.trace(graph.pathTo(state)), marking: Object.fromEntries(marked) }
  }

  private trace(states: number[]): TraceStep[] {
    if (states.length <= this.maxSteps) return states.map((state) => this.stepTo(state))
    const half = this.maxSteps >> 1
    const gap: TraceStep = { event: 'omitted', steps: states.length - 2 * half }
    return [...this.trace(states.slice(0, half)), gap, ...this.trace(states.slice(states.length - half))]
  }

  private stepTo(state: number): TraceStep {
    const { graph, model } = this.search
    const transition = graph.transitionTo(state)
    const { event, name } = assertDefined(model.steps[transition], 'the step')
    const places = (model.net.transitions[transition]?.effect ?? []).map(({ place }) => place)
    const [before, after] = [graph.parentOf(state), state].map((at) => {
      const marking = graph.store.load(at)
      return places.map((place) => tokensIn(marking, place))
    })
    const changes = places.map((place, at): [string, [number, number]] => [
      this.nameOf(place),
      [before?.[at] ?? 0, after?.[at] ?? 0],
    ])
    return { event, name, changes: Object.fromEntries(changes) }
  }

  private blocked(actions: ModelAction[], state: number): Record<string, string> {
    const marking = this.search.graph.markingOf(state)
    const reasonOf = (action: ModelAction): string => {
      if (action.start === undefined) return TOO_FEW_PARTICIPANTS
      const isSelfLoop = !this.search.model.steps[action.start]?.isProgress
      return this.obstacle(action, marking) ?? (isSelfLoop ? 'changes nothing' : 'has nobody in its role to ask for it')
    }
    return Object.fromEntries(actions.map((action) => [action.name, reasonOf(action)]))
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
    return assertDefined(this.search.model.net.places[place], 'the place')
  }
}

function listed(names: string[]): string {
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : ''
  return names.slice(0, MAX_NAMES).map(quote).join(', ') + more
}
