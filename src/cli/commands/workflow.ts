// `petrel workflow` deploys, inspects and retires the definitions of workflows.
import type { Command } from 'commander'
import { stringify } from 'yaml'
import { LIMITS } from '../../api/limits.js'
import { readTextFile } from '../../base/text-file.js'
import { prepareWorkflow } from '../../spec/workflow/read.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, positive } from '../options.js'
import { report, tableOr } from '../output.js'
import { defineWorkflowMigration } from './migrate.js'

export function defineWorkflow(workflow: Command): void {
  addVerb(workflow, 'deploy <file>', 'deploy a YAML or JSON file; live runs stay on their version').action(deploy)
  addVerb(workflow, 'list', 'list the workflows').action(list)
  addVerb(workflow, 'show <name> [version]', 'print a definition').action(show)
  addVerb(workflow, 'retire <name>', 'refuse new runs of a workflow, and remove it once its last run is gone').action(
    retire,
  )
  defineWorkflowMigration(workflow)
  addVerb(workflow, 'backlog', 'show the tasks that wait for workers').action(backlog)
}

async function deploy(file: string, flags: ClientFlags): Promise<void> {
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks the file too, but a mistake in it should be reported even if no cluster can be reached.
  prepareWorkflow(text, file)
  const deployed = await withClient(flags, (client) => client.deployWorkflow(text, { file }))
  report(deployed, flags.json, ({ name, version }) => [`workflow ${name} is at version ${version}`])
}

async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.listWorkflows()), flags.json, (all) =>
    tableOr(
      'there are no workflows',
      ['WORKFLOW', 'VERSION', 'RUNNING', 'ENDED', 'RETIRED'],
      all.map(({ name, version, running, ended, retired }) => [name, version, running, ended, retired]),
    ),
  )
}

async function show(name: string, given: string | undefined, flags: ClientFlags): Promise<void> {
  const wanted = given === undefined ? undefined : positive(given)
  report(
    await withClient(flags, (client) => client.getWorkflow(name, wanted)),
    flags.json,
    ({ version, definition }) => [`# version ${version}`, ...stringify(definition).trimEnd().split('\n')],
  )
}

async function retire(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.retireWorkflow(name))
  report({ retired: name }, flags.json, () => [`workflow ${name} is retired`])
}

async function backlog(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.backlog()), flags.json, (lines) =>
    tableOr(
      'no task waits for a worker',
      ['WORKFLOW', 'TASK', 'WAITING', 'RUNNING', 'WORKERS'],
      lines.flatMap(({ workflow, task, versions, waiting, running, workers }) =>
        versions
          ? versions.map((one) => [`${workflow} (version ${one.version})`, task, one.waiting, one.running, one.workers])
          : [[workflow, task, waiting, running, workers]],
      ),
    ),
  )
}
