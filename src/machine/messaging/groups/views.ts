import { PetrelError } from '../../../api/errors.js'
import { describeUnmatched, standbyRoleAt } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import type { ListItems, Sections } from '../../../api/lists.js'
import type { GroupSummary, ParkedOnWire } from '../../../api/views/messaging.js'
import { isoOf } from '../../core/calendar.js'
import {
  above,
  arrayListing,
  entriesOf,
  keyAt,
  type Listing,
  sectionedListing,
  singleListing,
} from '../../core/listing.js'
import type { MessageBroker } from '../broker.js'
import type { Group } from './group.js'
import type { Groups } from './groups.js'
import { claimCountOf } from './prefetch.js'

function summaryOf(group: Group, { flowControl }: MessageBroker): GroupSummary {
  const { settings, assignment, pending, parkedById, row } = group
  const instances = assignment
    .all()
    .map(({ row: { name, site, slot, ready, silent, pipelined = false, client = null, joinedAt } }) => {
      return {
        name,
        site,
        role: slot === null ? standbyRoleAt(site) : ('primary' as const),
        slot,
        ready,
        silent,
        pipelined,
        client,
        since: isoOf(joinedAt),
      }
    })
  instances.sort((a, b) => (a.slot ?? LIMITS.primaries) - (b.slot ?? LIMITS.primaries))
  const counts = { pending, parked: parkedById.size, waiting: flowControl.waitingFor(group) }
  return { name: settings.name, settings, instances, started: row.started, ...counts }
}

export function listGroups(
  groups: Groups,
  broker: MessageBroker,
  isVisible: (name: string) => boolean,
): Listing<GroupSummary> {
  return (after) => {
    const last = keyAt(after, 0, '')
    return entriesOf(
      groups.sorted.from(({ settings }) => settings.name <= last),
      ({ settings }) => [settings.name],
      (group) => (isVisible(group.settings.name) ? [summaryOf(group, broker)] : []),
    )
  }
}

export function listGroup(group: Group, broker: MessageBroker, section?: string): Listing<ListItems['group']> {
  const slots = arrayListing(group.slots, (slot) => ({
    state: group.stateOf(slot),
    instance: slot.primary?.row.name ?? null,
    handling: slot.claim?.id ?? null,
    claimed: claimCountOf(slot),
  }))
  return sectionedListing<Sections['group']>({ head: singleListing(() => summaryOf(group, broker)), slots }, section)
}

export function listParked({ parkedById }: Group, start: number, { messages }: MessageBroker): Listing<ParkedOnWire> {
  return (after) =>
    entriesOf(
      above(parkedById, keyAt(after, 0, start), ({ id }) => id),
      ({ id }) => [id],
      ({ id, attempts = 0, cause = '', unmatched }) => {
        const { origin: topic, upload, text, bytes = false } = messages.get(id)
        const why = unmatched ? { cause: describeUnmatched(topic), unmatched } : { cause }
        return [{ id, topic, attempts, ...why, ...(upload === undefined && { body: { text, bytes } }) }]
      },
    )
}

export function listParkedBody(
  { parkedById }: Group,
  id: number,
  { messages }: MessageBroker,
): Listing<ListItems['parked-body']> {
  if (!parkedById.get(id)) throw new PetrelError('NOT_FOUND', `the group has no parked message ${id}`)
  const message = messages.get(id)
  return arrayListing(messages.partsOf(message), (text) => ({ text, bytes: message.bytes ?? false }))
}
