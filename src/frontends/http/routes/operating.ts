// The routes with which an operator pauses, resumes and migrates live runs.
import { z } from 'zod'
import { migratePage } from '../../../api/migrate-page.js'
import { fieldsOf } from '../../../api/operations.js'
import { operationRoute } from '../operation-route.js'
import { route } from '../route.js'

const migrateFields = {
  version: fieldsOf('migrate-run').version.optional().describe('The default is the latest.'),
  dryRun: z.boolean().default(false).describe('Only reports what would happen, and changes nothing.'),
  by: fieldsOf('migrate-run').by,
}

export const OPERATING_ROUTES = [
  operationRoute('pause-run', {
    name: 'pauseRun',
    method: 'POST',
    path: '/v1/runs/{run}/pause',
    summary: 'Lets no new attempt of the run begin. Running attempts finish, and their results are recorded.',
    body: ({ by, cause }) => z.strictObject({ by, cause }),
    request: ({ params, body }) => ({ id: params.run, ...body }),
  }),
  operationRoute('resume-run', {
    name: 'resumeRun',
    method: 'POST',
    path: '/v1/runs/{run}/resume',
    summary: 'Lets a paused run go on.',
    body: ({ by }) => z.strictObject({ by }),
    request: ({ params, body }) => ({ id: params.run, ...body }),
  }),
  route({
    name: 'migrateRun',
    method: 'POST',
    path: '/v1/runs/{run}/migrate',
    summary: 'Moves a live run to a newer version of its workflow, or refuses with the reason.',
    body: z.strictObject(migrateFields),
    answer: 'Migration',
    async handle({ params: { run: id }, body: { version, dryRun, by }, context }) {
      const migration = await context.query({ type: 'run-migration', id, version })
      if (dryRun) return migration
      // A repeat of the call finds the run on its new version, so the memo keeps the version that it had.
      const { from, to } = migration
      const { memo } = await context.call({ type: 'migrate-run', id, version: to, by }, { memo: String(from) })
      return { ...migration, from: Number(memo), refusals: [] }
    },
  }),
  route({
    name: 'migrateRuns',
    method: 'POST',
    path: '/v1/workflows/{workflow}/migrate',
    summary: 'Migrates some of the live runs that have an older version. Call it again until `next` is null.',
    body: z.strictObject({
      ...migrateFields,
      after: z.int().min(0).default(0).describe('The `next` of the last answer.'),
    }),
    answer: 'MigratedRuns',
    async handle({ params: { workflow }, body: { version, dryRun, by, after }, context }) {
      const page = await context.query({ type: 'workflow-migration', workflow, version, after })
      const outcome = await migratePage(page, (id) =>
        dryRun ? Promise.resolve() : context.call({ type: 'migrate-run', id, version: page.to, by }, { step: id }),
      )
      return { ...outcome, next: page.next }
    },
  }),
]
