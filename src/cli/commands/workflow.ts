import { stringify } from 'yaml'
import { LIMITS } from '../../api/limits.js'
import { readTextFile } from '../../base/text-file.js'
import { prepareWorkflow } from '../../spec/workflow/read.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, positive } from '../options.js'
import { report, tableOr } from '../output.js'

export async function deploy(file: string, flags: ClientFlags): Promise<void> {
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks it too, but a mistake in a file should not need a cluster to be found.
  prepareWorkflow(text, file)
  const deployed = await withClient(flags, (client) => client.deployWorkflow(text, { file }))
  report(deployed, flags.json, ({ name, version }) => [`workflow ${name} is at version ${version}`])
}

export async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.listWorkflows()), flags.json, (all) =>
    tableOr(
      'there are no workflows',
      ['WORKFLOW', 'VERSION', 'RUNNING', 'ENDED', 'RETIRED'],
      all.map(({ name, version, running, ended, retired }) => [name, version, running, ended, retired]),
    ),
  )
}

export async function show(name: string, given: string | undefined, flags: ClientFlags): Promise<void> {
  const wanted = given === undefined ? undefined : positive(given)
  report(
    await withClient(flags, (client) => client.getWorkflow(name, wanted)),
    flags.json,
    ({ version, definition }) => [`# version ${version}`, ...stringify(definition).trimEnd().split('\n')],
  )
}

export async function retire(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.retireWorkflow(name))
  report({ retired: name }, flags.json, () => [`workflow ${name} is retired`])
}

export async function backlog(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.backlog()), flags.json, (lines) =>
    tableOr(
      'no task waits for a worker',
      ['WORKFLOW', 'TASK', 'WAITING', 'RUNNING', 'WORKERS'],
      lines.map(({ workflow, task, waiting, running, workers }) => [workflow, task, waiting, running, workers]),
    ),
  )
}
