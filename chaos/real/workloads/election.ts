import { once } from 'node:events'
import type { Grant } from '../../../src/client/index.js'
import { acquire, drawHoldMs, endGrant, keep } from './holding.js'
import { tokenModel } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

const OPTIONS = { timeout: 4000 }

/** Campaigns until it is elected, leads for one term, and resigns. Returns whether the lead was held to the end. */
async function serveTerm({ client, caller, random, epoch }: StepContext): Promise<boolean> {
  const key = `election-${epoch}`
  const holdMs = drawHoldMs(random)
  const term = new AbortController()
  const { signal } = term
  const elected = (): Promise<Grant> =>
    new Promise((resolve, reject) => {
      const work = (grant: Grant): Promise<unknown> => {
        resolve(grant)
        return once(signal, 'abort')
      }
      client
        .election(key)
        .lead(work, { ...OPTIONS, signal })
        .catch(reject)
    })
  const holding = await acquire(caller, key, 'acquire', OPTIONS, elected)
  if (!holding) return false
  await keep(caller, holding, holdMs)
  const resigned = await endGrant(caller, key, holding, 'release')
  // Aborting ends the leader's work, and prevents the new campaign that would follow a lost term.
  term.abort()
  return resigned
}

export const election: Workload = { model: tokenModel(1), tasks: [serveTerm], verify: serveTerm }
