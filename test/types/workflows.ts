// Compiled and never run. Each line under an expect-error comment must fail to compile, and every other must pass.
import { type Client, defineWorkflow, type HandlersOf } from 'petrel'

const order = defineWorkflow({
  workflow: 'order',
  input: { customer: 'string', coupon: 'string?' },
  tasks: {
    charge: { undo: 'refund', transactional: true },
    rest: { after: 'charge', sleep: '30d' },
    pickup: { after: ['charge', 'rest'], waitFor: 'carrier', timeout: '3d', alternate: 'ask' },
    ask: { user: 'support' },
    refund: null,
    thank: { after: 'pickup' },
  },
})

// @ts-expect-error: no such task
defineWorkflow({ workflow: 'w', tasks: { a: {}, b: { after: 'aa' } } })
// @ts-expect-error: no such task, in a list
defineWorkflow({ workflow: 'w', tasks: { a: {}, b: { after: ['a', 'c'] } } })
// @ts-expect-error: no such alternate
defineWorkflow({ workflow: 'w', tasks: { a: { alternate: 'c' }, b: {} } })
// @ts-expect-error: no such task to undo with
defineWorkflow({ workflow: 'w', tasks: { a: { undo: 'c' }, b: {} } })
// @ts-expect-error: no such key
defineWorkflow({ workflow: 'w', tasks: { a: { retry: 2, afer: 'b' }, b: {} } })

const nothing = () => undefined
const charge = { prepare: nothing, commit: nothing, rollback: nothing }
const handlers: HandlersOf<typeof order> = { charge, refund: nothing, thank: ({ input }) => input.customer.length }

export async function use(client: Client): Promise<void> {
  await client.deployWorkflow(order)
  await client.work(order, handlers, { concurrency: 2 })
  await client.work(order, {
    charge,
    refund: ({ output }) => output.charge,
    thank: ({ input }) => input.coupon?.length,
  })
  // @ts-expect-error: a handler is missing
  await client.work(order, { charge, refund: nothing })
  // @ts-expect-error: a handler is misspelt
  await client.work(order, { ...handlers, thanks: nothing })
  // @ts-expect-error: a timer has no handler
  await client.work(order, { ...handlers, rest: nothing })
  // @ts-expect-error: a transactional task needs all three steps
  await client.work(order, { ...handlers, charge: nothing })
  // @ts-expect-error: no such output
  await client.work(order, { ...handlers, refund: ({ output }) => void output.chrage })

  await client.startRun(order, { input: { customer: 'c1' } })
  await client.startRun('any', { input: 3 })
  // @ts-expect-error: a field of the input is missing
  await client.startRun(order, { input: { coupon: 'x' } })
}
