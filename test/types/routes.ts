// Compiled and never run. Each line under an expect-error comment must fail to compile, and every other must pass.
import { operationRoute } from '#src/frontends/http/operation-route.js'
import type { PresentedLease, RequestContext } from '#src/frontends/http/request-context.js'

const about = { name: 'test', method: 'POST', path: '/v1/leases/{lease}/test', summary: 'A test.' } as const
const quit = { ...about, request: () => ({ join: 1 }) }
const unpark = { ...about, request: () => ({ group: 'orders', as: 'resend' as const }) }

operationRoute('quit', { ...quit, lease: ({ params }) => params.lease })
// @ts-expect-error The operation needs a lease.
operationRoute('quit', quit)

operationRoute('unpark', { ...unpark, answer: 'Count', respond: ({ count }) => ({ count }) })
// @ts-expect-error The operation's definition decides which tokens may use it.
operationRoute('unpark', { ...unpark, access: 'public' })
// @ts-expect-error The request lacks a field.
operationRoute('unpark', { ...about, request: () => ({ group: 'orders' }) })
// @ts-expect-error A response other than Ok has to be built.
operationRoute('unpark', { ...unpark, answer: 'Count' })
// @ts-expect-error The reply to this operation has no id.
operationRoute('unpark', { ...unpark, answer: 'Posted', respond: (reply): { id: number } => reply })

export async function calls(context: RequestContext, lease: PresentedLease): Promise<number> {
  await context.call({ type: 'quit', join: 1 }, { lease })
  // @ts-expect-error The operation needs a lease.
  await context.call({ type: 'quit', join: 1 })
  // @ts-expect-error The operation needs a lease.
  await context.call({ type: 'quit', join: 1 }, { step: 'quit' })
  const { reply } = await context.call({ type: 'deploy', definition: '{}' })
  return reply.id
}
