import { hostname } from 'node:os'
import type { Client, GroupSummary, Site } from '../client/index.js'
import { MAX_DURATION_MS } from '../base/duration.js'
import type { Demand } from './on-demand.js'

/** Beyond the handler's own timeout, for the commit and the hand-over. */
const HAND_OVER_MS = 5000

/** The main site takes over from DR as well. DR steps in only where the main site has nobody left. */
export function isNeeded({ settings, instances, started, pending }: GroupSummary, site: Site): boolean {
  // Otherwise a cold standby would take the place of a primary that is about to start for the first time.
  if (!started && pending === 0) return false
  const alive = instances.filter(({ silent }) => !silent)
  const atMain = alive.filter((instance) => instance.site === 'main').length
  return site === 'main' ? atMain < settings.primaries : atMain === 0 && alive.length < settings.primaries
}

/** The need for one cold instance of a group. Without a site, it is the one that the group declares cold. */
export async function coldStandby(client: Client, group: string, givenSite: Site | undefined): Promise<Demand> {
  const { standby, timeoutMs } = (await client.getGroup(group)).settings
  const site = givenSite ?? (standby.dr === 'cold' && standby.secondary !== 'cold' ? 'dr' : 'main')
  const name = `${hostname()}-cold-${process.pid}`
  return {
    env: { PETREL_GROUP: group, PETREL_SITE: site, PETREL_INSTANCE: name },
    graceMs: Math.min(timeoutMs + HAND_OVER_MS, MAX_DURATION_MS),
    async look() {
      const view = await client.getGroup(group)
      const own = view.instances.filter((instance) => instance.name === name)
      // It hangs, and is started afresh once it has been stopped.
      if (own.some(({ silent }) => silent)) return 'idle'
      if (isNeeded(view, site)) return 'needed'
      // A command may choose its own name, so its process is spare only if some instance that could be it stands by.
      const candidates = own.length > 0 ? own : view.instances.filter((instance) => instance.site === site)
      return candidates.length > 0 && candidates.every(({ role }) => role === 'primary') ? 'busy' : 'idle'
    },
  }
}
