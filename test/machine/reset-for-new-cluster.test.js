import t from 'tap'
import { Machine } from '#src/machine/machine.js'

t.test('in a new cluster an old lease gets its whole TTL, and none of its waits is granted', async (t) => {
  const machine = new Machine()
  const lock = (lease) => ({
    type: 'batch',
    client: `${lease}`,
    lease,
    seq: 0,
    ack: 0,
    operations: [{ type: 'lock', name: 'a' }],
  })
  const open = (client, ttl) => ({ type: 'open', client, ttl, tag: 0 })
  machine.apply(0, [open('1', 1000), open('2', 9000), lock(1), lock(2)])
  machine.apply(900, [])
  machine.resetForNewCluster(900, 5000)
  machine.apply(1899, [])
  t.match(machine.views.list(), [{ holders: 1, waiters: 0 }])
  machine.apply(1900, [])
  t.same([machine.views.list(), machine.counts.lastFence], [[], 5000])
})
