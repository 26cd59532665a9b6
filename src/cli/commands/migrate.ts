// `petrel run migrate` and `petrel workflow migrate` move live runs to a newer version of their workflow.
import type { Command } from 'commander'
import type { MigrateOptions } from '../../client/index.js'
import { withClient } from '../cluster-access.js'
import { addVerb, BY_OPTION, type ByFlags, once, personOf, positive } from '../options.js'
import { counted, report } from '../output.js'

type MigrateFlags = ByFlags & { to?: number; dryRun?: boolean }

const optionsOf = (flags: MigrateFlags): MigrateOptions => ({
  version: flags.to,
  dryRun: flags.dryRun,
  by: personOf(flags),
})

const withFlags = (verb: Command): Command =>
  verb
    .option('--to <version>', 'the version to migrate to (default: the latest)', once(positive))
    .option('--dry-run', 'show what would happen, and change nothing')
    .option(...BY_OPTION)

export function defineRunMigration(run: Command): void {
  withFlags(addVerb(run, 'migrate <id>', 'move a live run to a newer version of its workflow')).action(migrateRun)
}

export function defineWorkflowMigration(workflow: Command): void {
  withFlags(addVerb(workflow, 'migrate <name>', 'move all live runs to a newer version')).action(migrateRuns)
}

async function migrateRun(id: string, flags: MigrateFlags): Promise<void> {
  const migration = await withClient(flags, async (client) => (await client.getRun(id)).migrate(optionsOf(flags)))
  const { from, to, added, removed, changed, refusals } = migration
  const verdict = refusals.length > 0 ? 'cannot be' : flags.dryRun ? 'can be' : 'has been'
  report({ id, ...migration }, flags.json, () => [
    from === to
      ? `run ${id} is at version ${to} already`
      : `run ${id} ${verdict} migrated from version ${from} to ${to}`,
    ...Object.entries({ added, removed, changed }).flatMap(([label, tasks]) =>
      tasks.length > 0 ? `  ${label}: ${tasks.join(', ')}` : [],
    ),
    ...refusals.map((reason) => `  refused: ${reason}`),
  ])
  if (refusals.length > 0) process.exitCode = 1
}

async function migrateRuns(name: string, flags: MigrateFlags): Promise<void> {
  const outcome = await withClient(flags, (client) => client.migrateRuns(name, optionsOf(flags)))
  report(outcome, flags.json, ({ to, migrated, refused }) => [
    `${flags.dryRun ? 'would migrate' : 'migrated'} ${counted(migrated, 'run')} to version ${to}`,
    ...refused.map(({ id, reason }) => `run ${id} stays on its version: ${reason}`),
  ])
  if (outcome.refused.length > 0) process.exitCode = 1
}
