import { tokensIn } from './net.js'
import type { ImportedNet } from './plain-net.js'

export type LinkKind = 'take' | 'give' | 'hold' | 'spend' | 'need' | 'unless' | 'preempts'

interface Shape {
  /** An id that stays the same whatever the marking. It holds no text from a user, so it needs no escaping. */
  id: string
  name: string
  notes: string[]
}

export interface PlaceShape extends Shape {
  tokens: number
}

export interface StepShape extends Shape {
  instant: boolean
}

export interface DiagramLink {
  kind: LinkKind
  from: string
  to: string
  label: string
}

/** A frame around shapes that belong together. A shape is in at most one frame. */
export interface Frame {
  label: string
  members: string[]
}

/** The content of a drawing of a net, before any layout. */
export interface Diagram {
  title: string
  notes: string[]
  places: PlaceShape[]
  steps: StepShape[]
  links: DiagramLink[]
  frames: Frame[]
}

export const placeId = (place: number): string => `place${place}`
export const stepId = (step: number): string => `step${step}`

export function arcLink(kind: LinkKind, place: number, step: number, label: string): DiagramLink {
  const [from, to] = kind === 'give' ? [stepId(step), placeId(place)] : [placeId(place), stepId(step)]
  return { kind, from, to, label }
}

const LINK_KINDS = { input: 'take', output: 'give', read: 'need', inhibitor: 'unless' } as const

export function diagramOfNet(net: ImportedNet): Diagram {
  const [final, another] = net.finals
  const notesOn = (place: number): string[] => [
    ...(net.capacities.has(place) ? [`capacity ${net.capacities.get(place)}`] : []),
    ...(final?.[place] && !another ? [`final: ${final[place]}`] : []),
  ]
  return {
    title: net.name,
    notes: another ? [`${net.finals.length} final markings`] : [],
    places: net.places.map((name, at) => ({
      id: placeId(at),
      name,
      notes: notesOn(at),
      tokens: tokensIn(net.initial, at),
    })),
    steps: net.transitions.map(({ name }, at) => ({ id: stepId(at), name, notes: [], instant: true })),
    links: net.arcs.map(({ kind, place, transition, weight }) =>
      arcLink(LINK_KINDS[kind], place, transition, weight === 1 ? '' : `${weight}`),
    ),
    frames: [],
  }
}
