// Maps each list query to the machine's view that lists its items.
import { coversSession, type Scope } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import type { CompactWait, ListItems, PageQuery } from '../../api/lists.js'
import type { TokenView } from '../../api/views/cluster.js'
import { compareText, getOrAdd } from '../../base/collections.js'
import { entriesOf, keyAt, type Listing } from '../../machine/core/listing.js'
import type { Machine } from '../../machine/machine.js'

const SECTIONED = ['session', 'channels', 'group', 'run']

function listTokens({ tokens }: Machine): Listing<TokenView> {
  return (after) => {
    const last = { name: keyAt(after, 0, ''), id: keyAt(after, 1, '') }
    return entriesOf(
      tokens.sorted.from(({ name, id }) => (compareText(name, last.name) || compareText(id, last.id)) <= 0),
      ({ name, id }) => [name, id],
      ({ id, name, scope }) => [{ id, name, scope }],
    )
  }
}

/** Replaces each blocker that the page has already described with its number. */
function compacted(waits: Listing<ListItems['waits']>): Listing<CompactWait> {
  return function* (after) {
    // The numbers are kept by session and then by id, since a grant in several sessions is described once for each.
    const numbers = new Map<string, Map<string, number>>()
    let described = 0
    const compact = (blocker: ListItems['waits']['blockers'][number]): CompactWait['blockers'][number] => {
      const ofSession = getOrAdd(numbers, blocker.session, () => new Map<string, number>())
      const number = ofSession.get(blocker.id)
      if (number === undefined) ofSession.set(blocker.id, described++)
      return number ?? blocker
    }
    for (const entry of waits(after))
      yield { ...entry, items: () => entry.items().map((wait) => ({ ...wait, blockers: wait.blockers.map(compact) })) }
  }
}

/** Returns the list that a query names, restricted to what the scope covers. */
export function listingOf(machine: Machine, scope: Scope, page: Omit<PageQuery, 'type'>): Listing<unknown> {
  const { of: query, section } = page
  const { views, messaging, workflows } = machine
  const isVisible = (name: string): boolean => coversSession(scope, name)
  if (section !== undefined && !SECTIONED.includes(query.type))
    throw new PetrelError('INVALID', `the list "${query.type}" has no sections`)
  switch (query.type) {
    case 'sessions':
      return views.listSessions(query, isVisible)
    case 'session':
      return views.listSession(query.name, isVisible, section)
    case 'waits':
      return page.compact ? compacted(views.listWaits(query, isVisible)) : views.listWaits(query, isVisible)
    case 'quotas':
      return views.listQuotas(isVisible)
    case 'channels':
      return messaging.views.listChannels(views, query.session, section)
    case 'groups':
      return messaging.views.listGroups(isVisible)
    case 'group':
      return messaging.views.listGroup(query.name, section)
    case 'parked':
      return messaging.views.listParked(query.group, query.after)
    case 'parked-body':
      return messaging.views.listParkedBody(query.group, query.id)
    case 'tokens':
      return listTokens(machine)
    case 'workflows':
      return workflows.views.listWorkflows(scope)
    case 'backlog':
      return workflows.views.listBacklog(scope, query)
    case 'schedules':
      return machine.schedules.views.list(scope, query)
    case 'runs':
      return workflows.views.listRuns(scope, query)
    case 'run':
      return workflows.views.listRun(scope, query.id, section)
    case 'items':
      return workflows.views.listItems(scope, query)
    case 'worklist':
      return workflows.views.listWorklist(scope, query)
    case 'incidents':
      return workflows.views.listIncidents(scope, query)
  }
}
