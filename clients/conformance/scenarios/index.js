import * as access from './access.js'
import * as exactlyOnce from './exactly-once.js'
import * as failover from './failover.js'
import * as groups from './groups.js'
import * as leases from './leases.js'
import * as recipes from './recipes.js'
import * as waiting from './waiting.js'
import * as workflows from './workflows.js'

/** The slow topics come first, so that the quick ones fill the time in which those wait. */
const TOPICS = { leases, failover, 'exactly once': exactlyOnce, waiting, groups, workflows, recipes, access }

/**
 * Each file maps titles to scenarios. A scenario is a function, or `{ play, needs, alone }`. `needs` names an optional
 * feature of a driver. A scenario that harms the cluster itself runs `alone`.
 */
export const SCENARIOS = Object.entries(TOPICS).flatMap(([topic, { scenarios }]) =>
  Object.entries(scenarios).map(([title, scenario]) => ({
    title: `${topic}: ${title}`,
    ...(typeof scenario === 'function' ? { play: scenario } : scenario),
  })),
)
