// Builds /openapi.json from the table of routes and the schemas of the responses.
import { z } from 'zod'
import { CLIENT_PROTOCOL_VERSION } from '../../api/limits.js'
import { DONE_HEADER, doneHeaderSchema, idempotencyKeySchema } from './idempotency-headers.js'
import { RESPONSES } from './responses.js'
import { type ResponseName, paramNameOf, PATH_PARAMS, type Route, takesKey } from './route.js'
import { SECRET_HEADER, secretHeaderSchema, secretInPathOf, takesLeaseInQuery } from './secret-header.js'
import { traceHeaderSchema } from './trace-header.js'

type JsonSchema = z.core.JSONSchema.BaseSchema

/** Code generators give 32 bits to an integer without a format, which is too few for fences, times and sizes. */
function widenInteger(schema: JsonSchema): void {
  if ([schema.type].flat().includes('integer')) schema.format = 'int64'
}

/** A later release may add properties to a response, and a client generated from this release must accept them. */
function allowNewProperties(schema: JsonSchema): void {
  if (schema.additionalProperties === false) delete schema.additionalProperties
}

function schemaOf(schema: z.ZodType, io: 'input' | 'output'): JsonSchema {
  const override = ({ jsonSchema }: { jsonSchema: JsonSchema }): void => {
    widenInteger(jsonSchema)
    if (io === 'output') allowNewProperties(jsonSchema)
  }
  const described = { ...z.toJSONSchema(schema, { io, unrepresentable: 'any', override }) }
  delete described.$schema
  return described
}

const json = (name: ResponseName) => ({ 'application/json': { schema: { $ref: `#/components/schemas/${name}` } } })

const MESSAGE = { required: true, content: { 'application/json': { schema: {} }, 'application/octet-stream': {} } }

function parameter(name: string, place: string, schema: z.ZodType): object {
  const { description, ...shape } = schemaOf(schema, 'input')
  return {
    name,
    in: place,
    description,
    required: place === 'path' || (place === 'query' && !schema.safeParse(undefined).success),
    schema: shape,
  }
}

/** The lease in a query string is still accepted, but the header is the way to send it. */
function queryParameters(route: Route): object[] {
  return Object.entries<z.ZodType>(route.query?.shape ?? {}).map(([name, schema]) => ({
    ...parameter(name, 'query', schema),
    ...(name === 'lease' && { required: false, deprecated: true }),
  }))
}

function headerParameters(route: Route): object[] {
  const { secretInHeader } = route
  const secret = secretInHeader ?? (takesLeaseInQuery(route) ? 'lease' : undefined)
  return [
    ...(takesKey(route) ? [parameter('Idempotency-Key', 'header', idempotencyKeySchema)] : []),
    ...(takesKey(route) ? [parameter(DONE_HEADER, 'header', doneHeaderSchema)] : []),
    ...(route.takesTrace ? [parameter('traceparent', 'header', traceHeaderSchema)] : []),
    ...(secret
      ? [{ ...parameter(SECRET_HEADER, 'header', secretHeaderSchema(secret)), required: !!secretInHeader }]
      : []),
  ]
}

function operationOf(route: Route): object {
  const { name, path, summary, access, body, takes = 'application/json', answer } = route
  const inPath = path.split('/').flatMap((segment) => paramNameOf(segment) ?? [])
  const content = typeof answer === 'string' ? json(answer) : { [answer.writes]: {} }
  const successes = Object.entries(route.statuses ?? { 200: 'Done.' })
  const refusal = (description: string): object => ({ description, content: json('Error') })
  return {
    operationId: route.secretInHeader ? `${name}ByHeader` : name,
    summary,
    ...(secretInPathOf(route) && { deprecated: true }),
    ...(access === 'public' && { security: [] }),
    parameters: [
      ...inPath.map((param) => parameter(param, 'path', PATH_PARAMS[param])),
      ...queryParameters(route),
      ...headerParameters(route),
    ],
    requestBody:
      body === 'message'
        ? MESSAGE
        : body && {
            required: !body.safeParse({}).success,
            content: { [takes]: { schema: schemaOf(body, 'input') } },
          },
    responses: {
      ...Object.fromEntries(successes.map(([status, description]) => [status, { description, content }])),
      '4XX': refusal('Refused. The code says why.'),
      503: refusal('UNAVAILABLE: not applied. OUTCOME_UNKNOWN: it may have been applied.'),
    },
  }
}

export function describeApi(routes: Route[]): object {
  const paths: Record<string, Record<string, object>> = {}
  for (const route of routes) (paths[route.path] ??= {})[route.method.toLowerCase()] = operationOf(route)
  return {
    openapi: '3.1.0',
    info: {
      title: 'Petrel',
      version: String(CLIENT_PROTOCOL_VERSION),
      description:
        'Leases, fenced grants, sessions, channels, groups and workflows of a Petrel cluster. Any node takes any call.',
    },
    // The URL is relative to this document, so that it also holds under a gateway's path.
    servers: [{ url: '.' }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      schemas: Object.fromEntries(
        Object.entries(RESPONSES).map(([name, schema]) => [name, schemaOf(schema, 'output')]),
      ),
    },
  }
}
