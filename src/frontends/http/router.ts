import { PetrelError } from '../../api/errors.js'
import { validate } from '../../api/validate.js'
import { HttpError } from './errors.js'
import { paramNameOf, PATH_PARAMS, type Route } from './route.js'

/** Finds routes by path. The path is not normalised, because a session or a run may have the name `..`. */
export class Router {
  private readonly patterns: { route: Route; segments: string[] }[]

  constructor(routes: Route[]) {
    this.patterns = routes.map((route) => ({ route, segments: route.path.split('/') }))
  }

  /** Returns the routes that match this path. If several have the same method, the first one is to be used. */
  at(path: string): Route[] {
    const given = path.split('/')
    const fits = (segment: string, at: number): boolean => (paramNameOf(segment) ? !!given[at] : segment === given[at])
    return this.patterns
      .filter(({ segments }) => segments.length === given.length && segments.every(fits))
      .map(({ route }) => route)
  }
}

export const methodsOf = (routes: Route[]): string => [...new Set(routes.map(({ method }) => method))].join(', ')

export function choose(routes: Route[], method: string | undefined): Route {
  if (routes.length === 0)
    throw new PetrelError(
      'NOT_FOUND',
      'there is no such route; /openapi.json lists them, and a / in a name is written %2F',
    )
  // A load balancer may probe a public route with HEAD. On other routes HEAD could hold a poll or a stream open for
  // nothing.
  const route = routes.find((one) => one.method === (method === 'HEAD' && one.access === 'public' ? 'GET' : method))
  if (route) return route
  throw new HttpError(405, 'INVALID', `this path takes ${methodsOf(routes)}`, { allow: methodsOf(routes) })
}

export function paramsOf(route: Route, path: string): Record<string, unknown> {
  const given = path.split('/')
  const params: Record<string, unknown> = {}
  route.path.split('/').forEach((segment, at) => {
    const name = paramNameOf(segment)
    if (name) params[name] = validate<unknown>(PATH_PARAMS[name], decode(given[at] ?? ''), `the path's ${name}`)
  })
  return params
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment)
  } catch {
    throw new PetrelError('INVALID', 'the path is not percent-encoded UTF-8')
  }
}
