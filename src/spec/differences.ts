// Lists what differs between two protocols, for the user who is about to replace one with the other.
import type { Protocol } from '../api/protocol.js'
import type { ProtocolChange } from '../api/views/sessions.js'
import { isMap } from './values.js'

/** The sections whose entries have names, and are compared one by one. Every other key is compared as a whole. */
const NAMED_SECTIONS = new Set(['params', 'places', 'actions', 'roles', 'channels'])

export function differencesBetween(before: Protocol, after: Protocol): ProtocolChange[] {
  return changedKeys(before, after).flatMap(({ key: section, ...values }): ProtocolChange[] =>
    NAMED_SECTIONS.has(section)
      ? changedKeys(values.before, values.after).map(({ key: name, ...entry }) => ({ section, name, ...entry }))
      : [{ section, name: null, ...values }],
  )
}

/** Both values come from stored definitions, whose keys are in a fixed order, so equal values have equal JSON. */
function changedKeys(before: unknown, after: unknown): { key: string; before: unknown; after: unknown }[] {
  const [old, fresh] = [entriesOf(before), entriesOf(after)]
  return [...new Set([...old.keys(), ...fresh.keys()])]
    .map((key) => ({ key, before: old.get(key) ?? null, after: fresh.get(key) ?? null }))
    .filter((one) => JSON.stringify(one.before) !== JSON.stringify(one.after))
}

const entriesOf = (value: unknown): Map<string, unknown> => new Map(isMap(value) ? Object.entries(value) : [])
