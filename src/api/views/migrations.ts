// The views of what migrating runs to a newer version of their workflow would do, or has done.
import { z } from 'zod'
import { integer, object, text } from './fields.js'

export const migrationSchema = object({
  /** The version that the run had, and the version that it is migrated to. */
  from: integer,
  to: integer,
  /** The tasks that only the new version has. */
  added: z.array(text),
  /** The tasks that only the old version has. The run keeps their histories, and loses their outputs. */
  removed: z.array(text),
  /** The tasks whose definitions differ. */
  changed: z.array(text),
  /** Why the run cannot be migrated now. The list is empty if it can. */
  refusals: z.array(text),
})

export const migratedRunsSchema = object({
  /** The version that the runs are migrated to. */
  to: integer,
  /** The number of runs that have been migrated or, in a dry run, that would be. */
  migrated: integer,
  /** The runs that stay on their version. */
  refused: z.array(object({ id: text, reason: text })),
})

export type Migration = z.infer<typeof migrationSchema>
export type MigratedRuns = z.infer<typeof migratedRunsSchema>

/** Some of the live runs that have an older version than `to`. If `next` is not null, there may be more after it. */
export interface MigrationPage extends Pick<MigratedRuns, 'to' | 'refused'> {
  /** The ids of the runs that can be migrated. */
  fitting: string[]
  next: number | null
}
