// Takes the lock NAME and at once blocks its event loop, until the file GATE exists. It then prints what it finds.
import { existsSync, writeSync } from 'node:fs'
import { connect } from 'petrel'

const { name, gate, options } = JSON.parse(process.env.STALLER)
const print = (text) => writeSync(1, `${text}\n`)
const client = await connect(options)
const grant = await client.lock(name).acquire()
const read = client.listSessions()
print(`holds ${grant.fence}`)

// To the library this is a spin, but it leaves the cores to the cluster.
const cell = new Int32Array(new SharedArrayBuffer(4))
while (!existsSync(gate)) Atomics.wait(cell, 0, 0, 20)

const lost = grant.signal.reason?.code ?? 'nothing'
const release = grant.release()
const atOnce = await Promise.race([release.then(() => true), new Promise((resolve) => setImmediate(resolve, false))])
print(`lost ${lost}, released ${await release}${atOnce ? ' at once' : ''}`)
await read
await client.lock(`${name} again`).run(() => print('works'))
await client.close()
