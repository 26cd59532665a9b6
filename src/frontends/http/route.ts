import type { IncomingMessage, ServerResponse } from 'node:http'
import { z } from 'zod'
import { nodeNameSchema } from '../../api/admin.js'
import { topicSchema } from '../../api/groups.js'
import type { EncodedBody } from '../../api/messaging.js'
import { nameSchema, sessionNameSchema } from '../../api/protocol.js'
import type { RequestContext } from './request-context.js'
import type { RESPONSES } from './responses.js'

export const leaseIdSchema = z
  .string()
  .describe('The id of a lease. Whoever has it holds the lease, so keep it secret.')

const numberOf = (kind: string) =>
  z
    .string()
    .regex(/^\d{1,16}$/, `expected ${kind}`)
    .transform(Number)
    .pipe(z.int())

/** What may stand between braces in a path. */
export const PATH_PARAMS = {
  session: sessionNameSchema.describe("Percent-encoded, so a recipe's session is written as lock%2Fname."),
  participant: nameSchema,
  lease: leaseIdSchema,
  request: z.string().describe("The id of a request. It contains its lease's id."),
  fence: numberOf('a fence'),
  channel: nameSchema,
  group: nameSchema,
  topic: topicSchema,
  instance: z.string().describe("The id of an instance. It contains its lease's id."),
  workflow: nameSchema,
  run: nameSchema.describe('The id of a run.'),
  task: nameSchema,
  role: nameSchema,
  incident: numberOf("an incident's id"),
  worker: z.string().describe("The id of a worker. It contains its lease's id."),
  attempt: z
    .string()
    .regex(/^\d{1,16}-\d{1,3}-\d{1,16}$/, "expected an attempt's id")
    .transform((id) => id.split('-').map(Number))
    .pipe(z.tuple([z.int(), z.int(), z.int()])),
  file: z.string(),
  member: nodeNameSchema,
  token: nameSchema.describe("A token's id, or a name for all that have it."),
}

export type PathParam = keyof typeof PATH_PARAMS
export type ResponseName = keyof typeof RESPONSES
export type ResponseOf<Name extends ResponseName> = z.infer<(typeof RESPONSES)[Name]>

type ParamsIn<Path> = Path extends `${string}{${infer Name extends PathParam}}${infer Rest}`
  ? Record<Name, z.infer<(typeof PATH_PARAMS)[Name]>> & ParamsIn<Rest>
  : unknown

export interface Exchange<Params = unknown, Query = unknown, Body = unknown> {
  params: Params
  query: Query
  body: Body
  context: RequestContext
  request: IncomingMessage
  response: ServerResponse
}

interface Description {
  /** Names it in generated clients. */
  name: string
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  path: string
  summary: string
  /** `public` needs no token. `vital` is served even when the node has all its connections in use. */
  access?: 'public' | 'vital'
  /** It is safe to repeat, and an old answer would mislead, so it takes no `Idempotency-Key`. */
  noIdempotencyKey?: true
  /** The body is a text of this media type, and not JSON. */
  takes?: string
  /** The keys in its body under which there is JSON of the user's own, of any breadth. */
  opaque?: string[]
  /** Each status of success and what it means, where 200 is not the only one. */
  statuses?: Record<number, string>
}

export interface Route extends Description {
  /** The parameter that this form of the route takes in a header, where the other form has it in the path. */
  secretInHeader?: PathParam
  query?: z.ZodObject
  /** A `message` is JSON, or bytes if it is sent as application/octet-stream. */
  body?: z.ZodType | 'message'
  /** The schema of its JSON answer, or else the media type of what the handler writes itself. */
  answer: ResponseName | { writes: string }
  handle(exchange: Exchange): unknown
}

/** Declares a route. Its handler gets input that the schemas have passed, and must return what `answer` names. */
export function route<
  Path extends string,
  Answer extends Route['answer'],
  Query extends z.ZodObject = z.ZodObject<Record<never, never>>,
  Body extends z.ZodType | 'message' = z.ZodUndefined,
>(
  definition: Description & {
    path: Path
    query?: Query
    body?: Body
    answer: Answer
    handle(
      exchange: Exchange<ParamsIn<Path>, z.infer<Query>, Body extends z.ZodType ? z.infer<Body> : EncodedBody>,
    ): NoInfer<Answer extends ResponseName ? ResponseOf<Answer> | Promise<ResponseOf<Answer>> : Promise<void>>
  },
): Route {
  return definition
}

export const paramNameOf = (segment: string): PathParam | undefined =>
  segment.startsWith('{') ? (segment.slice(1, -1) as PathParam) : undefined

export const takesKey = ({ method, noIdempotencyKey }: Route): boolean => method !== 'GET' && !noIdempotencyKey

export const ok = (): ResponseOf<'Ok'> => ({ ok: true })
