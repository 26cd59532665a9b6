import { z } from 'zod'
import { CLIENT_PROTOCOL_VERSION } from '../../wire/limits.js'
import { ANSWERS } from './answers.js'
import { idempotencyKeySchema } from './input.js'
import { type AnswerName, paramNameOf, PATH_PARAMS, type Route, takesKey } from './route.js'

function schemaOf(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const described = { ...z.toJSONSchema(schema, { io, unrepresentable: 'any' }) }
  delete described.$schema
  return described
}

const json = (name: AnswerName) => ({ 'application/json': { schema: { $ref: `#/components/schemas/${name}` } } })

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

function operationOf(route: Route): object {
  const { name, path, summary, access, query, body, takes = 'application/json', answer } = route
  const inPath = path.split('/').flatMap((segment) => paramNameOf(segment) ?? [])
  const content = typeof answer === 'string' ? json(answer) : { [answer.writes]: {} }
  const successes = Object.entries(route.statuses ?? { 200: 'Done.' })
  const refusal = (description: string): object => ({ description, content: json('Error') })
  return {
    operationId: name,
    summary,
    ...(access === 'public' && { security: [] }),
    parameters: [
      ...inPath.map((param) => parameter(param, 'path', PATH_PARAMS[param])),
      ...Object.entries<z.ZodType>(query?.shape ?? {}).map(([param, schema]) => parameter(param, 'query', schema)),
      ...(takesKey(route) ? [parameter('Idempotency-Key', 'header', idempotencyKeySchema)] : []),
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
    servers: [{ url: '/' }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      schemas: Object.fromEntries(Object.entries(ANSWERS).map(([name, schema]) => [name, schemaOf(schema, 'output')])),
    },
  }
}
