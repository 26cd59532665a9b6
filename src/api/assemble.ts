// Puts the items of all pages of a list together into its whole answer. Nodes and the library both do so.
import { assertDefined } from '../base/assert.js'
import { omit } from '../base/collections.js'
import type { ListResults, ListItems, ListQuery, WithQueuePosition, Sectioned, Sections } from './lists.js'
import type { ChannelView } from './views/messaging.js'

type Receiver = ChannelView['receivers'][number]

/** The values of the items that belong to one section. */
export function valuesOf<S, Section extends keyof S>(items: Sectioned<S>[], section: Section): S[Section][] {
  return items.filter((item) => item.section === section).map(({ value }) => value as S[Section])
}

/** Sorts waiters as the scheduler considers them. The sort is stable, so ties stay in order of arrival. */
export function inOrderOfService<T extends WithQueuePosition>(waiters: T[]): Omit<T, 'place'>[] {
  const compare = ({ place: a }: WithQueuePosition, { place: b }: WithQueuePosition): number =>
    a && b ? b.priority - a.priority || a.number - b.number : Number(!a) - Number(!b)
  return waiters.sort(compare).map((waiter) => omit(waiter, 'place'))
}

function assembleSession(items: ListItems['session'][]): ListResults['session'] {
  const section = <Name extends keyof Sections['session']>(name: Name) =>
    valuesOf<Sections['session'], Name>(items, name)
  const head = omit(assertDefined(section('head')[0], 'the head'), 'counts')
  // A name appears twice if its participant left and enrolled again between two pages.
  const participants = [...new Map(section('participants').map((one) => [one.name, one])).values()]
  return {
    ...head,
    participants,
    holders: section('holders'),
    waiters: inOrderOfService(section('waiters')),
    fairKeys: section('fairKeys'),
  }
}

function assembleChannels(items: ListItems['channels'][]): ChannelView[] {
  const channels = new Map<string, [Sections['channels']['channels'], Map<string, Receiver>]>()
  for (const { section, value } of items) {
    if (section === 'channels') channels.set(value.name, [value, new Map<string, Receiver>()])
    else channels.get(value.channel)?.[1].set(value.name, { name: value.name, unacknowledged: value.unacknowledged })
  }
  return [...channels.values()].map(([channel, receivers]) => ({ ...channel, receivers: [...receivers.values()] }))
}

const asTheyAre = <T>(items: T[]): T[] => items

const ASSEMBLERS: { [Type in ListQuery['type']]: (items: ListItems[Type][]) => ListResults[Type] } = {
  session: assembleSession,
  channels: assembleChannels,
  waits: inOrderOfService,
  group: (items) => ({
    ...assertDefined(valuesOf<Sections['group'], 'head'>(items, 'head')[0], 'the head'),
    slots: valuesOf<Sections['group'], 'slots'>(items, 'slots'),
  }),
  run: (items) => ({
    ...assertDefined(valuesOf<Sections['run'], 'head'>(items, 'head')[0], 'the head'),
    history: valuesOf<Sections['run'], 'history'>(items, 'history'),
  }),
  sessions: asTheyAre,
  groups: asTheyAre,
  parked: asTheyAre,
  'parked-body': asTheyAre,
  tokens: asTheyAre,
  quotas: asTheyAre,
  workflows: asTheyAre,
  backlog: asTheyAre,
  schedules: asTheyAre,
  runs: asTheyAre,
  items: asTheyAre,
  worklist: asTheyAre,
  incidents: asTheyAre,
}

export const assemble = <Type extends ListQuery['type']>(type: Type, items: ListItems[Type][]): ListResults[Type] =>
  ASSEMBLERS[type](items)
