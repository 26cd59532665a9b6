import { hostname } from 'node:os'
import { MAX_DURATION_MS } from '../base/duration.js'
import type { Client, GroupSummary, Site } from '../client/index.js'
import type { StartCondition } from './on-demand.js'

/** A stopping instance gets this long, beyond its handler's timeout, to commit its work and give up its role. */
const HAND_OVER_MS = 5000

/**
 * Whether a cold instance should run at this site. The main site needs one whenever it has too few live instances, even
 * if the disaster recovery site is serving. That site needs one only when the main site has none left.
 */
export function isNeeded({ settings, instances, started, pending }: GroupSummary, site: Site): boolean {
  // A group that has never started and has no messages needs no standby, which would only take the place of a primary
  // that is about to start.
  if (!started && pending === 0) return false
  const alive = instances.filter(({ silent }) => !silent)
  const atMain = alive.filter((instance) => instance.site === 'main').length
  return site === 'main' ? atMain < settings.primaries : atMain === 0 && alive.length < settings.primaries
}

/** Returns the start condition for one cold instance of a group. The default site is the one declared cold. */
export async function coldStandby(client: Client, group: string, givenSite: Site | undefined): Promise<StartCondition> {
  const { standby, timeoutMs } = (await client.getGroup(group)).settings
  const site = givenSite ?? (standby.dr === 'cold' && standby.secondary !== 'cold' ? 'dr' : 'main')
  const name = `${hostname()}-cold-${process.pid}`
  return {
    env: { PETREL_GROUP: group, PETREL_SITE: site, PETREL_INSTANCE: name },
    graceMs: Math.min(timeoutMs + HAND_OVER_MS, MAX_DURATION_MS),
    async poll() {
      const view = await client.getGroup(group)
      const own = view.instances.filter((instance) => instance.name === name)
      // A silent instance is hung. Reporting it as idle has it stopped, and then it is started again if it is needed.
      if (own.some(({ silent }) => silent)) return 'idle'
      if (isNeeded(view, site)) return 'needed'
      // The command may have chosen another instance name. So its process counts as busy if every instance that could
      // be that process is a primary.
      const candidates = own.length > 0 ? own : view.instances.filter((instance) => instance.site === site)
      return candidates.length > 0 && candidates.every(({ role }) => role === 'primary') ? 'busy' : 'idle'
    },
  }
}
