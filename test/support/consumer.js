// An instance of a group of orders. It keeps a running total, and prints a line for each message that it begins.
import { writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'

const print = (fields) => writeSync(1, `${JSON.stringify(fields)}\n`)
const client = await connect({ ttl: '2s' })
await client.joinGroup(process.env.PETREL_GROUP, {
  initial: { total: 0, last: 0, disorder: 0 },
  async handle({ message: { body }, state, role, attempt }) {
    print({ began: body.number, role, attempt })
    if (role === 'primary' && attempt === 1) await sleep(body.takesMs ?? 0)
    if (body.signal && attempt === 1 && role === 'primary') process.kill(process.pid, body.signal)
    if (body.fatal) process.exit(3)
    if (body.signal) await sleep(100)
    const disorder = state.disorder + Number(body.number !== state.last + 1)
    return { total: state.total + body.amount, last: body.number, disorder }
  },
})
print({ joined: process.pid, recovery: process.env.PETREL_RECOVERY })
