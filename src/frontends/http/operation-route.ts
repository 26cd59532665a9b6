import type { z } from 'zod'
import { fieldsOf, type NeedsLease, type ReplyOf } from '../../api/operations.js'
import type { CallOperationOf, CallType } from './request-context.js'
import { type Exchange, ok, type ParamsIn, type ResponseName, type ResponseOf, type Route } from './route.js'

interface OperationRoute<Type extends CallType, Path, Query, Body, Answer extends ResponseName> extends Pick<
  Route,
  'name' | 'summary' | 'opaque'
> {
  /** An operation may change the cluster, so its route is never a GET. */
  method: Exclude<Route['method'], 'GET'>
  path: Path
  /** The route cannot be `public`, because only the operation's definition decides which tokens may use it. */
  access?: 'vital'
  query?: Query
  /** Builds the schema of the JSON body from the schemas of the operation's own fields. */
  body?: (fields: ReturnType<typeof fieldsOf<Type>>) => Body
  /** Builds the operation's fields from the validated input. */
  request: (input: Input<Path, Query, Body>) => NoInfer<Omit<CallOperationOf<Type>, 'type'>>
  /** Picks the id of the caller's lease from the input. This is required if the operation's definition needs a lease. */
  lease?: (input: Input<Path, Query, Body>) => string
  /** The name of the response. The default is `Ok`, and any other requires `respond`. */
  answer?: Answer
  respond?: (reply: ReplyOf<Type>, input: Input<Path, Query, Body>) => NoInfer<ResponseOf<Answer>>
}

type Input<Path, Query, Body> = Pick<
  Exchange<ParamsIn<Path>, z.infer<Query>, z.infer<Body>>,
  'params' | 'query' | 'body'
>

/**
 * Declares a route that submits one operation. The operation's definition supplies the schemas of its fields, the
 * tokens that may use it, whether it needs a lease, and the type of its reply. For example:
 *
 *     operationRoute('cancel-run', {
 *       name: 'cancelRun',
 *       method: 'POST',
 *       path: '/v1/runs/{run}/cancel',
 *       summary: 'Ends a run.',
 *       body: ({ by, cause }) => z.strictObject({ by, cause }),
 *       request: ({ params, body }) => ({ id: params.run, ...body }),
 *     })
 *
 * A route that does more, such as waiting or making several calls, uses `route` and `RequestContext.call`, which
 * checks the lease and types the reply in the same way.
 */
export function operationRoute<
  Type extends CallType,
  Path extends string,
  Query extends z.ZodObject = z.ZodObject<Record<never, never>>,
  Body extends z.ZodType = z.ZodUndefined,
  Answer extends ResponseName = 'Ok',
>(
  type: Type,
  definition: OperationRoute<Type, Path, Query, Body, Answer> &
    NoInfer<
      (true extends NeedsLease<Type> ? { lease: object } : unknown) &
        (Answer extends 'Ok' ? unknown : { respond: object })
    >,
): Route {
  const plain: OperationRoute<Type, Path, Query, Body, Answer> = definition
  const { body, request, lease, answer = 'Ok', respond = ok, ...description } = plain
  return {
    ...description,
    body: body?.(fieldsOf(type)),
    answer,
    async handle(exchange) {
      const { context } = exchange
      // The server has validated the input against the schemas of this route.
      const input = exchange as Input<Path, Query, Body>
      const call: unknown = [{ type, ...request(input) }, { lease: lease && context.parseLease(lease(input)) }]
      // The type of `definition` has already checked the operation's fields, and required a lease where one is needed.
      const { reply } = await context.call<Type>(...(call as Parameters<typeof context.call<Type>>))
      return respond(reply, input)
    },
  }
}
