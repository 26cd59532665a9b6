// One instance of the group. PETREL_SITE and PETREL_INSTANCE say which.
import { connect } from 'petrel'

const client = await connect({ ttl: '2s' })
await client.joinGroup('orders-eu', {
  initial: { orders: 0, total: 0 },
  // The new state and the acknowledgement commit in one step, so no order is counted twice.
  handle: ({ message, state }) => ({ orders: state.orders + 1, total: state.total + message.body.amount }),
})
console.log('joined')
