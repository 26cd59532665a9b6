// The library's calls that move live runs to a newer version of their workflow.
import { validateOperation } from '../../api/operations.js'
import { PetrelError } from '../../api/errors.js'
import { migratePage } from '../../api/migrate-page.js'
import type { MigratedRuns, Migration, MigrationPage } from '../../api/views/migrations.js'
import { checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'

/** The options of `run.migrate` and `client.migrateRuns`. */
export interface MigrateOptions {
  /** The version to migrate to. The default is the latest. */
  version?: number
  /** Only reports what would happen, and changes nothing. */
  dryRun?: boolean
  /** The person to record in the run's history. */
  by?: string
}

async function checkCall(context: ClientContext, options: MigrateOptions, subject: string): Promise<void> {
  checkOptions(options, ['version', 'dryRun', 'by'], subject)
  if (options.dryRun !== undefined && typeof options.dryRun !== 'boolean')
    throw new PetrelError('INVALID', `${subject}: dryRun must be true or false`)
  if (options.by !== undefined) checkName(options.by, 'by')
  await context.confirmVersion({ feature: 'migrating a run', version: 2 })
}

export async function migrateRun(context: ClientContext, id: string, options: MigrateOptions): Promise<Migration> {
  await checkCall(context, options, 'migrate')
  const { version, dryRun, by } = options
  const migration = await context.queryChecked({ type: 'run-migration', id, version }, 'migrate')
  if (dryRun) return migration
  await context.operate(validateOperation({ type: 'migrate-run', id, version: migration.to, by }, 'migrate'))
  // The cluster has judged the run again, and a reason for a refusal may have gone away since the query.
  return { ...migration, refusals: [] }
}

/** Migrates one page of runs at a time, so that other calls pass in between. */
export async function migrateRuns(
  context: ClientContext,
  workflow: string,
  options: MigrateOptions,
): Promise<MigratedRuns> {
  await checkCall(context, options, 'migrateRuns')
  const { dryRun, by } = options
  const total: MigratedRuns = { to: 0, migrated: 0, refused: [] }
  for (let [version, after]: [number | undefined, number | null] = [options.version, 0]; after !== null;) {
    const query = { type: 'workflow-migration', workflow, version, after } as const
    const page: MigrationPage = await context.queryChecked(query, 'migrateRuns')
    const { migrated, refused } = await migratePage(page, (id) =>
      dryRun ? Promise.resolve() : context.operate({ type: 'migrate-run', id, version: page.to, by }),
    )
    total.migrated += migrated
    total.refused.push(...refused)
    // A version that is deployed meanwhile must not change the target halfway.
    version = total.to = page.to
    after = page.next
  }
  return total
}
