// `petrel run items` lists the items of a task that has `forEach`. Other commands show items and child runs with the
// functions here.
import type { Command } from 'commander'
import type { RunView } from '../../client/index.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, LIMIT_OPTION } from '../options.js'
import { report, shellWord, shortened, tableOr } from '../output.js'

export function defineRunItems(run: Command): void {
  addVerb(run, 'items <id> <task>', "list the items of a task with forEach, with each one's state and result")
    .option('--open', 'only the items that are in progress or have an incident')
    .option(...LIMIT_OPTION)
    .action(listItems)
}

async function listItems(id: string, task: string, flags: ClientFlags & { open?: boolean; limit?: number }) {
  const { open, limit, json } = flags
  const items = await withClient(flags, async (client) => (await client.getRun(id)).items(task, { open, limit }))
  report(items, json, () =>
    tableOr(
      'there are no such items',
      ['INDEX', 'STATE', 'ATTEMPTS', 'BY', 'CHILD', 'OUTPUT OR CAUSE'],
      items.map(({ index, state, attempts, by, child, cause, output }) => [
        index,
        state,
        attempts,
        by,
        child,
        output === undefined ? cause : shortened(JSON.stringify(output)),
      ]),
    ),
  )
}

/** Returns a task's name, followed by the index of an item if there is one, as in `ship[2]`. */
export const taskLabelOf = ({ task, index }: { task?: string | null; index?: number }): string | null | undefined =>
  index === undefined ? task : `${task}[${index}]`

/** Returns the lines of `petrel run show` about the run's parent, its fan-outs and its children. */
export function describeDelegation({ id, parent, tasks }: RunView): string[] {
  const lines = parent ? [`this is a child run, started by ${taskLabelOf(parent)} of run ${parent.runId}`] : []
  for (const [name, { items, child }] of Object.entries(tasks)) {
    if (child !== undefined) lines.push(`${name} started the child run ${child}`)
    if (!items) continue
    const counts = `${items.done} of ${items.total} items done, ${items.open} open, ${items.incidents} with incidents`
    lines.push(`${name} has ${counts}; see: petrel run items ${shellWord(id)} ${shellWord(name)}`)
  }
  return lines
}
