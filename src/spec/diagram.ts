import type { ActionDefinition, RoleDefinition } from '../api/protocol.js'
import {
  arcLink,
  type Frame,
  type DiagramLink,
  type Diagram,
  type LinkKind,
  placeId,
  stepId,
} from '../petri/diagram.js'
import { type Arc, sumArcs, tokensIn } from '../petri/net.js'
import { type CompiledProtocol, writtenCountsOf } from './compile.js'
import { ARC_KEYS, compileArcs } from './compile-action.js'
import { listOf } from './values.js'

/**
 * Describes a protocol as its author wrote it, with one box for each action instead of the transitions that the action
 * compiles to.
 */
export function diagramOfProtocol(protocol: CompiledProtocol): Diagram {
  const { definition, declaredPlaces, groups, invariants, final } = protocol
  const { params = {}, roles = {} } = definition
  const actions = Object.entries(definition.actions ?? {})
  const stepIds = new Map(actions.map(([name], at) => [name, stepId(at)]))
  const idsOf = (names: string[]): string[] => names.flatMap((name) => stepIds.get(name) ?? [])
  const sources = new Map(writtenCountsOf(definition).map(({ path, count }) => [path.join('.'), count]))
  return {
    title: definition.protocol,
    notes: [
      ...Object.entries(params).map(([name, value]) => `param ${name} = ${value}`),
      ...Object.entries(roles).map(([name, role]) => describeRole(name, role)),
      ...invariants.map(({ text }) => `invariant: ${text}`),
      ...(final ? [`final: ${final.text}`] : []),
    ],
    places: [...declaredPlaces].map(([name, place]) => {
      const source = sources.get(name)
      const notes = typeof source === 'string' ? [`param ${source}`] : []
      return { id: placeId(place), name, notes, tokens: tokensIn(protocol.net.initial, place) }
    }),
    steps: actions.map(([name, action], at) => ({
      id: stepId(at),
      name,
      notes: notesOn(action),
      instant: action.instant ?? false,
    })),
    links: actions.flatMap(([, action], at) => [
      ...arcsOf(action, at, declaredPlaces),
      ...idsOf(listOf(action.preempts)).map((to): DiagramLink => ({
        kind: 'preempts',
        from: stepId(at),
        to,
        label: 'preempts',
      })),
    ]),
    frames: [
      ...typedPlaces(protocol),
      ...groups.map(({ name, members }) => ({
        label: `together: ${name}`,
        members: idsOf(members.map(({ action }) => action.name)),
      })),
    ],
  }
}

function arcsOf(action: ActionDefinition, step: number, places: Map<string, number>): DiagramLink[] {
  return ARC_KEYS.flatMap((kind) => {
    const arcs = compileArcs(action[kind], places, [])
    const label = ({ weight }: Arc): string => {
      const word = kind === 'take' || kind === 'give' ? '' : kind
      return weight === 1 ? word : `${word} ${kind === 'unless' ? '≥ ' : ''}${weight}`.trim()
    }
    return (kind === 'unless' ? arcs : sumArcs(arcs)).map((arc) =>
      arcLink(kind, arc.place, step, label(arc) + delayOf(action, kind)),
    )
  })
}

/** Returns the end of an arc's label, which says when the arc's tokens come back if they do so after a delay. */
function delayOf({ per, cooldown }: ActionDefinition, kind: LinkKind): string {
  if (kind === 'spend') return ` per ${durationOf(per)}`
  return kind === 'hold' && cooldown !== undefined ? `, cooldown ${durationOf(cooldown)}` : ''
}

function durationOf(written: number | string | undefined): string | undefined {
  return typeof written === 'number' ? `${written}ms` : written
}

function typedPlaces({ definition, declaredPlaces }: CompiledProtocol): Frame[] {
  return Object.entries(definition.places ?? {}).flatMap(([name, place]) => {
    if (typeof place !== 'object') return []
    const members = Object.keys(place).flatMap((type) => declaredPlaces.get(`${name}.${type}`) ?? [])
    return [{ label: `${name}, by token type`, members: members.map(placeId) }]
  })
}

function settings(values: Record<string, string | number | boolean | string[] | undefined>): string[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === undefined ? [] : [`${key}: ${listOf(value).join(', ')}`],
  )
}

function notesOn({ role, when, priority, turns, maxHold, onAbort, kind, instant }: ActionDefinition): string[] {
  const limit = durationOf(maxHold)
  return [...(instant ? ['instant'] : []), ...settings({ role, when, priority, turns, maxHold: limit, onAbort, kind })]
}

function describeRole(name: string, { min, max, from, enroll, leave }: RoleDefinition): string {
  const rules = settings({ min, max, from, enroll, leave })
  return `role ${name}${rules.length > 0 ? ` (${rules.join('; ')})` : ''}`
}
