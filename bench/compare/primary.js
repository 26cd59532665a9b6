// One instance of a group, in a process that can be killed. It prints a line when it has joined.
import { connect } from 'petrel'

const [endpoints, group, ttl] = process.argv.slice(2)
const client = await connect({ endpoints, ttl })
await client.joinGroup(group, { initial: 0, handle: ({ state }) => state + 1 })
console.log('joined')
