import { getOrAdd } from '../../base/collections.js'
import { type Arc, sumArcs, tokensIn, type Transition } from '../../petri/net.js'
import type { Action, TogetherGroup, CompiledStart } from '../action.js'
import type { CompiledProtocol, Role } from '../compile.js'
import { type CounterPlan, planCounters, runningPlace } from './counters.js'
import type { Model, ModelAction, ModelStep } from './model.js'
import { ReturnModel } from './returns.js'

/**
 * The assumptions under which a protocol is modelled.
 *
 * - In the `assumed` world, every role keeps its minimum, and grants end as their `onAbort` says. Findings are about
 *   this world.
 * - In the `possible` world, roles may also empty, and an operator may roll back any grant. A real cluster stays within
 *   this world.
 */
export type World = 'assumed' | 'possible'

export function protocolModel(protocol: CompiledProtocol, world: World): Model {
  return new ModelBuilder(protocol, world, planCounters(protocol), new ReturnModel(protocol)).build()
}

/** Builds a model without ceilings or cutoffs. It may have infinitely many states, which proofs and walks do not mind. */
export function exactProtocolModel(protocol: CompiledProtocol, world: World): Model {
  const counters = { ...planCounters(protocol), ceilings: new Map(), cutoffs: new Map() }
  return new ModelBuilder(protocol, world, counters, new ReturnModel(protocol)).build()
}

/**
 * Builds a model with a transition for each thing that can happen in a session: a start, an end, an enrolment, a
 * leave, or the return of spent or cooling tokens.
 */
class ModelBuilder {
  private readonly transitions: Transition[] = []
  private readonly steps: ModelStep[] = []

  constructor(
    private readonly protocol: CompiledProtocol,
    private readonly world: World,
    private readonly counters: CounterPlan,
    private readonly returns: ReturnModel,
  ) {}

  build(): Model {
    const { net, actions, groups, roles, declaredPlaces, invariants, final, definition } = this.protocol
    const { ignored, ceilings, cutoffs } = this.counters
    const groupStarts = new Map(groups.map((group) => [group, this.addStart(group, group.members)]))
    const modelActions = [...actions.values()].map((action): ModelAction => {
      const { name, group } = action
      const start = group ? groupStarts.get(group) : this.addStart(action, [{ action, count: 1 }])
      const probe = group ? undefined : this.countedRoleOf(action) ? this.addProbe(action) : start
      return { name, start, probe, conditions: (group ?? action).start, synchronized: group !== undefined }
    })
    const actionsOf = new Map<Role | undefined, Action[]>()
    for (const action of actions.values()) {
      this.addEnds(action)
      getOrAdd(actionsOf, this.onlyRoleOf(action), () => []).push(action)
    }
    const { places, batches } = this.returns
    for (const { name, transition } of batches) this.add(transition, { event: 'return', name, isProgress: true })
    const initial = places.map((_, place) => tokensIn(net.initial, place))
    for (const role of roles.values()) {
      if (ignored.has(role.place)) continue
      initial[role.place] = role.min
      this.addEnrolAndLeave(role, actionsOf.get(role) ?? [])
    }
    return {
      name: definition.protocol,
      source: 'protocol',
      net: { places, initial, transitions: this.transitions, ceilings },
      declared: declaredPlaces.size,
      steps: this.steps,
      actions: modelActions,
      invariants,
      final,
      cutoffs,
    }
  }

  private add(transition: Transition, step: ModelStep): number {
    this.steps.push(step)
    return this.transitions.push(transition) - 1
  }

  private addStart({ name, start }: CompiledStart, members: TogetherGroup['members']): number | undefined {
    if (!this.hasEnoughParticipants(members)) return undefined
    const finishes = members.map(({ action, count }) =>
      action.instant
        ? this.endOf(action, 'finish').effect.map(({ place, weight }) => ({ place, weight: weight * count }))
        : [],
    )
    const spends = members.map(({ action, count }) => this.returns.begin(action.spend, count))
    const effect = sumArcs(this.returns.withoutReturning(start.effect), ...spends, ...finishes).filter(
      ({ place }) => !this.counters.ignored.has(place),
    )
    const askers = members.flatMap(({ action }) => this.countedRoleOf(action) ?? [])
    const transition = {
      atLeast: [...start.atLeast, ...askers.map(({ place }) => ({ place, weight: 1 }))],
      below: [...start.below, ...effect.flatMap(({ place }) => this.cutoffAt(place))],
      guard: start.guard,
      effect,
    }
    const [first] = members
    return this.add(transition, {
      event: members.every(({ action }) => action.instant) ? 'fire' : 'start',
      name,
      isProgress: effect.length > 0,
      actor: first && !first.action.group ? this.actorOf(first.action) : undefined,
    })
  }

  private addProbe(action: Action): number {
    const step: ModelStep = { event: 'probe', name: action.name, isProgress: false, actor: this.actorOf(action) }
    return this.add({ ...action.start, effect: [] }, step)
  }

  private endOf(action: Action, end: 'finish' | 'rollback'): Transition {
    const effect = [...this.returns.withoutReturning(action[end].effect), ...this.returns.begin(action.cooldown)]
    return { ...action[end], effect }
  }

  private addEnds(action: Action): void {
    const { name, onAbort } = action
    if (action.instant || this.counters.ignored.has(runningPlace(action))) return
    this.add(this.endOf(action, 'finish'), { event: 'finish', name, isProgress: true, actor: this.actorOf(action) })
    if (onAbort === 'finish' && this.world === 'assumed') return
    const event = onAbort === 'rollback' ? 'abort' : 'resolve'
    this.add(this.endOf(action, 'rollback'), { event, name, isProgress: true, actor: this.actorOf(action) })
  }

  /**
   * Adds the transitions by which a participant enrols and leaves. A lost lease overrides the `leave` rule, so the
   * model ignores that rule.
   */
  private addEnrolAndLeave(role: Role, actions: Action[]): void {
    const { name, place, min, max } = role
    const change = (event: 'join' | 'leave', conditions: Omit<Transition, 'effect'>): number =>
      this.add(
        { ...conditions, effect: [{ place, weight: event === 'join' ? 1 : -1 }] },
        { event, name, isProgress: false, actor: max === 1 ? name : undefined },
      )
    const below = max < Infinity ? [{ place, weight: max }] : this.cutoffAt(place)
    change('join', { atLeast: [], below, guard: this.counters.entryRules.get(role) })
    const least = this.world === 'assumed' ? min : 0
    change('leave', { atLeast: [{ place, weight: Math.max(least, 1) + 1 }], below: [] })
    if (least > 0) return
    // When a role's last participant leaves, its grants abort, so the model lets it leave only after they have ended.
    // Parked grants stay, and do not keep it from leaving.
    const grants = actions
      .filter((action) => action.onAbort !== 'park')
      .map((action) => ({ place: runningPlace(action), weight: 1 }))
    change('leave', { atLeast: [{ place, weight: 1 }], below: [{ place, weight: 2 }, ...grants] })
  }

  private cutoffAt(place: number): Arc[] {
    const weight = this.counters.cutoffs.get(place)
    return weight === undefined ? [] : [{ place, weight }]
  }

  private rolesOf({ roles }: Action): Role[] {
    const all = this.protocol.roles
    return roles ? [...new Set(roles)].flatMap((name) => all.get(name) ?? []) : [...all.values()]
  }

  private onlyRoleOf(action: Action): Role | undefined {
    const { roles } = this.protocol
    if ((action.roles?.length ?? roles.size) !== 1) return undefined
    return this.rolesOf(action)[0]
  }

  /** Returns the role that may ask for the action, if there is exactly one and the search counts its participants. */
  private countedRoleOf(action: Action): Role | undefined {
    const role = this.onlyRoleOf(action)
    return role && !this.counters.ignored.has(role.place) ? role : undefined
  }

  private actorOf(action: Action): string | undefined {
    const role = this.onlyRoleOf(action)
    return role?.max === 1 ? role.name : undefined
  }

  /**
   * Whether the roles allow enough distinct participants for a group. The members that share a set of roles must fit
   * within the maximums of those roles, and all members together must fit within the maximums of all their roles.
   */
  private hasEnoughParticipants(members: TogetherGroup['members']): boolean {
    if (this.protocol.roles.size === 0 || !members[0]?.action.group) return true
    const needs = new Map<string, { roles: Role[]; count: number }>()
    for (const { action, count } of members) {
      const roles = this.rolesOf(action)
      const key = JSON.stringify(action.roles?.toSorted() ?? null)
      needs.set(key, { roles, count: count + (needs.get(key)?.count ?? 0) })
    }
    const parts = [...needs.values()]
    const whole = {
      roles: [...new Set(parts.flatMap(({ roles }) => roles))],
      count: parts.reduce((sum, { count }) => sum + count, 0),
    }
    return [...parts, whole].every(({ roles, count }) => count <= roles.reduce((sum, { max }) => sum + max, 0))
  }
}
