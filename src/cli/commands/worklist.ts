// `petrel worklist` lists, claims and completes the tasks that wait for a person.
import type { Command } from 'commander'
import { PetrelError } from '../../api/errors.js'
import type { WorkItem } from '../../client/index.js'
import { isMap } from '../../spec/values.js'
import { valueFrom } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import { addVerb, BY_OPTION, type ByFlags, type ClientFlags, LIMIT_OPTION, once, personOf, text } from '../options.js'
import { printLines, report, tableOr } from '../output.js'
import { stopSignal } from '../signals.js'

type ListFlags = ClientFlags & { limit?: number }

const viewOf = ({ data, ...item }: WorkItem) => ({
  ...item,
  data: Object.fromEntries(
    Object.entries(data).map(([name, one]) => [name, { version: one.version, value: one.get() }]),
  ),
})

export function defineWorklist(worklist: Command): void {
  addVerb(worklist, 'list <role>', "list a role's items")
    .option(...LIMIT_OPTION)
    .action(list)
  addVerb(worklist, 'watch <role>', "list a role's items now and after each change")
    .option(...LIMIT_OPTION)
    .action(watch)
  addVerb(worklist, 'claim <run> <task>', 'claim an item, or renew the claim')
    .option(...BY_OPTION)
    .action(claim)
  addVerb(worklist, 'unclaim <run> <task>', 'give a claim back')
    .option(...BY_OPTION)
    .action(unclaim)
  addVerb(worklist, 'reassign <run> <task> <person>', 'give the claim on an item to a person, whoever has it now')
    .option(...BY_OPTION)
    .action(reassign)
  addVerb(worklist, 'complete <run> <task> [form]', 'complete a claimed item; the form is JSON, or @FILE')
    .option(...BY_OPTION)
    .option('--data <json>', 'a new value for each data object that the task writes', once(text))
    .action(complete)
}

function describe(items: ReturnType<typeof viewOf>[]): string[] {
  const formOf = (form: WorkItem['form']) =>
    form &&
    Object.entries(form)
      .map(([name, type]) => `${name}: ${type}`)
      .join(', ')
  return tableOr(
    'there are no items',
    ['RUN', 'TASK', 'WORKFLOW', 'CLAIMED BY', 'FORM'],
    items.map(({ runId, task, workflow, claimedBy, form }) => [runId, task, workflow, claimedBy, formOf(form)]),
  )
}

async function list(role: string, flags: ListFlags): Promise<void> {
  const items = await withClient(flags, (client) => client.worklist(role, { limit: flags.limit }))
  report(items.map(viewOf), flags.json, describe)
}

async function watch(role: string, flags: ListFlags): Promise<void> {
  const show = (items: WorkItem[]): void =>
    flags.json ? console.log(JSON.stringify(items.map(viewOf))) : printLines([...describe(items.map(viewOf)), ''])
  await withClient(
    flags,
    (client) =>
      new Promise((resolve, onError) => {
        stopSignal().addEventListener('abort', resolve)
        client.watchWorklist(role, show, { limit: flags.limit, onError })
      }),
  )
}

async function claim(run: string, task: string, flags: ByFlags): Promise<void> {
  const by = personOf(flags)
  await withClient(flags, (client) => client.workItem(run, task, by).claim())
  report({ run, task, claimedBy: by }, flags.json, () => [`${by} has claimed ${task} of run ${run}`])
}

async function unclaim(run: string, task: string, flags: ByFlags): Promise<void> {
  await withClient(flags, (client) => client.workItem(run, task, personOf(flags)).unclaim())
  report({ run, task, claimedBy: null }, flags.json, () => [`${task} of run ${run} is back on its worklist`])
}

async function reassign(run: string, task: string, person: string, flags: ByFlags): Promise<void> {
  await withClient(flags, (client) => client.reassign(run, task, person, { by: personOf(flags) }))
  report({ run, task, claimedBy: person }, flags.json, () => [`${task} of run ${run} is assigned to ${person}`])
}

async function complete(run: string, task: string, form: string | undefined, flags: ByFlags & { data?: string }) {
  const [output = {}, data = {}] = [await valueFrom(form, 'the form'), await valueFrom(flags.data, '--data')]
  if (!isMap(data)) throw new PetrelError('INVALID', '--data: expected a map, with a value for each data object')
  await withClient(flags, (client) => client.workItem(run, task, personOf(flags)).complete(output, { data }))
  report({ run, task, completed: true }, flags.json, () => [`${task} of run ${run} is done`])
}
