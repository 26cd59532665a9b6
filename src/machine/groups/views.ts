import { type GroupSummary, type GroupView, type ParkedOnWire, standbyRoleAt } from '../../wire/groups.js'
import { LIMITS } from '../../wire/limits.js'
import type { Engine } from '../queue/engine.js'
import type { Group } from './group.js'

const PARKED_PER_PAGE = 64

export function summaryOf(group: Group, { admissions }: Engine): GroupSummary {
  const { settings, roster, pending, parkedById, row } = group
  const instances = roster.all().map(({ row: { name, site, slot, ready, silent } }) => {
    return { name, site, role: slot === null ? standbyRoleAt(site) : ('primary' as const), slot, ready, silent }
  })
  instances.sort((a, b) => (a.slot ?? LIMITS.primaries) - (b.slot ?? LIMITS.primaries))
  const counts = { pending, parked: parkedById.size, waiting: admissions.waitingFor(group) }
  return { name: settings.name, settings, instances, started: row.started, ...counts }
}

export function viewOf(group: Group, engine: Engine): GroupView<string> {
  const slots = group.slots.map((slot) => ({
    state: group.stateOf(slot),
    instance: slot.holder?.row.name ?? null,
    handling: slot.claim?.id ?? null,
  }))
  return { ...summaryOf(group, engine), slots }
}

export function parkedIn({ parkedById }: Group, after: number, { messages }: Engine): ParkedOnWire[] {
  return parkedById.take(after, PARKED_PER_PAGE).map(({ id, attempts = 0, cause = '' }) => {
    const { origin: topic, upload, text, bytes = false } = messages.get(id)
    return { id, topic, attempts, cause, ...(upload === undefined && { body: { text, bytes } }) }
  })
}
