import { PetrelError } from '../../api/errors.js'
import type { Incident } from '../../client/index.js'
import { valueFrom } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, personOf, type ByFlags } from '../options.js'
import { dateOf, report, tableOr } from '../output.js'

export async function list(flags: ClientFlags & { limit?: number }): Promise<void> {
  report(await withClient(flags, (client) => client.incidents({ limit: flags.limit })), flags.json, (incidents) =>
    tableOr(
      'there are no incidents',
      ['ID', 'RUN', 'TASK', 'KIND', 'SINCE', 'CAUSE'],
      incidents.map(({ id, runId, task, kind, at, cause }) => [id, runId, task, kind, dateOf(at), cause]),
    ),
  )
}

async function resolve(id: number, flags: ByFlags, outcome: string, act: (incident: Incident) => Promise<void>) {
  const { runId, task } = await withClient(flags, async (client) => {
    const [incident] = await client.incidents({ after: id - 1, limit: 1 })
    if (incident?.id !== id) throw new PetrelError('NOT_FOUND', `there is no open incident ${id}`)
    await act(incident)
    return incident
  })
  report({ id, runId, task }, flags.json, () => [`${task} of run ${runId} ${outcome}`])
}

export const retry = (id: number, flags: ByFlags): Promise<void> =>
  resolve(id, flags, 'begins afresh', (incident) => incident.retry({ by: personOf(flags) }))

export const skip = (id: number, flags: ByFlags): Promise<void> =>
  resolve(id, flags, 'is skipped', (incident) => incident.skip({ by: personOf(flags) }))

export const fail = (id: number, flags: ByFlags): Promise<void> =>
  resolve(id, flags, 'has failed, and with it the run', (incident) => incident.fail({ by: personOf(flags) }))

export async function complete(id: number, given: string | undefined, flags: ByFlags): Promise<void> {
  const output = await valueFrom(given, 'the output')
  await resolve(id, flags, 'is done', (incident) => incident.complete(output, { by: personOf(flags) }))
}
