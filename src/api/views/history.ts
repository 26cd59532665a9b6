// The description of a page of history in /openapi.json. The types are in ../history.ts, since the machine shares them.
import { z } from 'zod'
import { ACTIVITY_TYPES, GAP_REASONS, type HistoryPage, OUTCOMES, RECORD_KINDS } from '../history.js'
import { integer, text } from './fields.js'

const record = z.object({
  id: text,
  at: text.describe('An ISO 8601 time in UTC.'),
  type: z.enum(ACTIVITY_TYPES),
  sessions: z.array(text),
  actions: z.array(text).describe('The action that was requested in each of the sessions.'),
  client: text.nullable(),
  label: text.nullable(),
  lease: integer.nullable(),
  fence: integer.nullable(),
  waitedMs: integer.nullable(),
  heldMs: integer.nullable(),
  outcome: z.enum(OUTCOMES).nullable(),
  token: text.nullable().describe('The name of the access token.'),
  operation: text.nullable().describe('The operation of an administrative act.'),
  details: z.record(text, z.unknown()).nullable().describe('The arguments of an administrative act.'),
})

const gap = z.object({
  since: text.nullable(),
  until: text,
  reason: z.enum(GAP_REASONS),
  kinds: z.array(z.enum(RECORD_KINDS)),
})

export const historyPageSchema = z.object({
  records: z.array(record).describe('Newest first. A page may be short, or even empty, and still have a `next`.'),
  gaps: z.array(gap).describe('The periods of this page for which records may be missing.'),
  next: text.nullable().describe('Give it as `before` to read older records. It is null at the end.'),
}) satisfies z.ZodType<HistoryPage>
