// How a route is declared. A route that only submits one operation is shorter with `operationRoute`.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { z } from 'zod'
import { nodeNameSchema } from '../../api/admin.js'
import { topicSchema } from '../../api/groups.js'
import type { EncodedBody } from '../../api/messaging.js'
import { nameSchema, sessionNameSchema } from '../../api/protocol.js'
import { patternSchema } from '../../api/quotas.js'
import { scheduleNameSchema } from '../../api/schedules.js'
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

/** The schema of each parameter that may appear between braces in a route's path. */
export const PATH_PARAMS = {
  session: sessionNameSchema.describe("Percent-encoded, so a recipe's session is written as lock%2Fname."),
  participant: nameSchema,
  pattern: patternSchema.describe('Percent-encoded, as in semaphore%2Ftenant-*.'),
  lease: leaseIdSchema,
  request: z.string().describe("The id of a request. It contains its lease's id."),
  fence: numberOf('a fence'),
  rate: nameSchema,
  election: nameSchema,
  channel: nameSchema,
  group: nameSchema,
  topic: topicSchema,
  instance: z.string().describe("The id of an instance. It contains its lease's id."),
  workflow: nameSchema,
  schedule: scheduleNameSchema,
  run: nameSchema.describe('The id of a run.'),
  task: nameSchema,
  role: nameSchema,
  message: numberOf("a message's id"),
  incident: numberOf("an incident's id"),
  worker: z.string().describe("The id of a worker. It contains its lease's id."),
  attempt: z
    .string()
    .regex(/^\d{1,16}-\d{1,9}-\d{1,16}$/, "expected an attempt's id")
    .transform((id) => id.split('-').map(Number))
    .pipe(z.tuple([z.int(), z.int(), z.int()])),
  file: z.string(),
  signal: nameSchema,
  member: nodeNameSchema,
  token: nameSchema.describe("A token's id, or a name for all that have it."),
}

export type PathParam = keyof typeof PATH_PARAMS
export type ResponseName = keyof typeof RESPONSES
export type ResponseOf<Name extends ResponseName> = z.infer<(typeof RESPONSES)[Name]>

export type ParamsIn<Path> = Path extends `${string}{${infer Name extends PathParam}}${infer Rest}`
  ? Record<Name, z.infer<(typeof PATH_PARAMS)[Name]>> & ParamsIn<Rest>
  : unknown

/** What a handler is given: the validated input, the means to act on it, and Node's request and response. */
export interface Exchange<Params = unknown, Query = unknown, Body = unknown> {
  params: Params
  query: Query
  body: Body
  context: RequestContext
  request: IncomingMessage
  response: ServerResponse
}

interface Description {
  /** The route's `operationId` in /openapi.json, which names its method in generated clients. */
  name: string
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  path: string
  summary: string
  /** A `public` route needs no token. A `vital` route is served even when the node has all its connections in use. */
  access?: 'public' | 'vital'
  /**
   * Set this if the route is safe to repeat and a replayed response would mislead. It then takes no `Idempotency-Key`.
   */
  noIdempotencyKey?: true
  /** Set this if the handler takes the `traceparent` header, so that /openapi.json lists it. */
  takesTrace?: true
  /** The media type of a body that the handler gets as text. Without this the body is parsed as JSON. */
  takes?: string
  /** The keys of the body that hold the user's own JSON, whose lists and maps may have any number of items. */
  opaque?: string[]
  /** The meaning of each successful status, for a route that has others than 200. */
  statuses?: Record<number, string>
}

export interface Route extends Description {
  /** The parameter that this form of the route takes in a header, where the other form has it in the path. */
  secretInHeader?: PathParam
  query?: z.ZodObject
  /** A `message` is JSON, or bytes if it is sent as application/octet-stream. */
  body?: z.ZodType | 'message'
  /** The name of the route's JSON response, or the media type of a response that the handler writes itself. */
  answer: ResponseName | { writes: string }
  handle(exchange: Exchange): unknown
}

/** Declares a route. The handler gets validated input, and must return the response that `answer` names. */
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
