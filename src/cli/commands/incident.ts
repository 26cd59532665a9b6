// `petrel incident` lists and resolves the tasks that cannot go on without an operator.
import type { Command } from 'commander'
import { PetrelError } from '../../api/errors.js'
import type { Incident } from '../../client/index.js'
import { valueFrom } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import {
  addVerb,
  BY_OPTION,
  type ByFlags,
  type ClientFlags,
  LIMIT_OPTION,
  once,
  personOf,
  positive,
  text,
} from '../options.js'
import { dateOf, report, tableOr } from '../output.js'
import { taskLabelOf } from './run-items.js'

type ResolveFlags = ByFlags & { cause?: string }

const signatureOf = (flags: ResolveFlags) => ({ by: personOf(flags), cause: flags.cause })

export function defineIncident(incident: Command): void {
  const addResolution = (verb: string, description: string): Command =>
    addVerb(incident, verb, description)
      .option(...BY_OPTION)
      .option('--cause <text>', "the reason to record in the run's history", once(text))
      .argument('<id>', "the incident's id", positive)
  addVerb(incident, 'list', 'list the open incidents')
    .option(...LIMIT_OPTION)
    .action(list)
  addResolution('retry', 'run the task with a full set of attempts, without evaluating its condition again').action(
    retry,
  )
  addResolution('complete', "supply the task's output by hand").argument('[output]', 'JSON, or @FILE').action(complete)
  addResolution(
    'skip',
    'skip a task whose condition could not be evaluated, or an undo task that has nothing to undo',
  ).action(skip)
  addResolution('fail', "end the incident's run as failed, or give up its undo task").action(fail)
}

async function list(flags: ClientFlags & { limit?: number }): Promise<void> {
  report(await withClient(flags, (client) => client.incidents({ limit: flags.limit })), flags.json, (incidents) =>
    tableOr(
      'there are no incidents',
      ['ID', 'RUN', 'TASK', 'KIND', 'SINCE', 'CAUSE'],
      incidents.map((one) => [one.id, one.runId, taskLabelOf(one), one.kind, dateOf(one.at), one.cause]),
    ),
  )
}

async function resolve(id: number, flags: ResolveFlags, outcome: string, act: (incident: Incident) => Promise<void>) {
  const { runId, task } = await withClient(flags, async (client) => {
    const [incident] = await client.incidents({ after: id - 1, limit: 1 })
    if (incident?.id !== id) throw new PetrelError('NOT_FOUND', `there is no open incident ${id}`)
    await act(incident)
    return incident
  })
  report({ id, runId, task }, flags.json, () => [
    task === null ? `the incident about the uses of run ${runId} is resolved` : `${task} of run ${runId} ${outcome}`,
  ])
}

const retry = (id: number, flags: ResolveFlags): Promise<void> =>
  resolve(id, flags, 'will run again', (incident) => incident.retry(signatureOf(flags)))

const skip = (id: number, flags: ResolveFlags): Promise<void> =>
  resolve(id, flags, 'is skipped', (incident) => incident.skip(signatureOf(flags)))

const fail = (id: number, flags: ResolveFlags): Promise<void> =>
  resolve(id, flags, 'has failed; the run ends once any undoing is over', (incident) =>
    incident.fail(signatureOf(flags)),
  )

async function complete(id: number, given: string | undefined, flags: ResolveFlags): Promise<void> {
  const output = await valueFrom(given, 'the output')
  await resolve(id, flags, 'is done', (incident) => incident.complete(output, signatureOf(flags)))
}
