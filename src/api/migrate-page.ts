import { PetrelError } from './errors.js'
import type { MigratedRuns, MigrationPage } from './views/migrations.js'

/**
 * Migrates the fitting runs of a page side by side, for the library and for HTTP. A run may have moved on since the page
 * was read, so it can still be refused. A run that has ended meanwhile needs no migration, and is not reported.
 */
export async function migratePage(
  { to, fitting, refused }: MigrationPage,
  migrate: (id: string) => Promise<unknown>,
): Promise<MigratedRuns> {
  const outcome = { to, migrated: 0, refused: [...refused] }
  const results = await Promise.allSettled(fitting.map(migrate))
  for (const [at, id] of fitting.entries()) {
    const result = results[at]
    if (result?.status !== 'rejected') {
      outcome.migrated++
      continue
    }
    const error: unknown = result.reason
    if (!(error instanceof PetrelError) || !['INVALID', 'CLOSED', 'NOT_FOUND'].includes(error.code)) throw error
    if (error.code !== 'CLOSED') outcome.refused.push({ id, reason: error.message })
  }
  return outcome
}
