// Proxies and servers log URLs, so every secret that a route takes in its URL can be sent in a header instead.
import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import { PetrelError } from '../../api/errors.js'
import { paramNameOf, type PathParam, type Route } from './route.js'

export const SECRET_HEADER = 'Petrel-Secret'

/** These ids contain a lease's secret, so whoever has one of them holds the lease. */
const SECRET_PARAMS: PathParam[] = ['lease', 'request', 'instance', 'worker']

/** This word stands in a path in place of the id that the header gives. */
const PLACEHOLDER = 'current'

export const secretHeaderSchema = (param: PathParam) =>
  z.string().describe(`The id of the ${param}. It is a secret, so it is sent here and not in the URL.`)

export const secretInPathOf = ({ path }: Route): PathParam | undefined =>
  path
    .split('/')
    .map(paramNameOf)
    .find((param) => param !== undefined && SECRET_PARAMS.includes(param))

export const takesLeaseInQuery = ({ query }: Route): boolean => query !== undefined && 'lease' in query.shape

/** Adds, before each route that has a secret in its path, the same route with that secret in the header. */
export function withHeaderForms(routes: Route[]): Route[] {
  return routes.flatMap((route) => {
    const param = secretInPathOf(route)
    if (!param) return [route]
    return [{ ...route, path: route.path.replace(`{${param}}`, PLACEHOLDER), secretInHeader: param }, route]
  })
}

/** Returns the path parameter that the header stands for, if the route has one. */
export function paramsInHeader({ secretInHeader: param }: Route, request: IncomingMessage): Record<string, string> {
  return param ? { [param]: secretOf(request) ?? refuseWithout(param) } : {}
}

/** Returns the query string with the header's lease added, if the route takes a lease there. */
export function withLeaseFromHeader(route: Route, search: string, request: IncomingMessage): string {
  if (!takesLeaseInQuery(route)) return search
  const secret = secretOf(request)
  if (!new URLSearchParams(search).has('lease')) {
    return `${search}&${String(new URLSearchParams({ lease: secret ?? refuseWithout('lease') }))}`
  }
  if (secret === undefined) return search
  throw new PetrelError('INVALID', `the lease is given twice; send it only in the header ${SECRET_HEADER}`)
}

const secretOf = ({ headers }: IncomingMessage): string | undefined =>
  headers[SECRET_HEADER.toLowerCase()]?.toString() || undefined

function refuseWithout(param: PathParam): never {
  throw new PetrelError('INVALID', `this route needs the id of the ${param} in the header ${SECRET_HEADER}`)
}
