// A program for the drill of signals. Its job lasts until a line arrives on its input, and it prints what happens.
import { once } from 'node:events'
import { writeSync } from 'node:fs'
import { createRequire } from 'node:module'
import { connect } from 'petrel'

const { kind, name, endpoints, before = [], after = [], handles, isForwarded } = JSON.parse(process.argv[2])
const print = (text) => writeSync(1, `${text}\n`)

function loadSignalExit(version) {
  // The test runner brings both versions with it: version 3 through `ink`, and version 4 through `foreground-child`.
  const dependent = import.meta.resolve(version === 3 ? 'ink' : 'foreground-child')
  const loaded = createRequire(dependent)('signal-exit')
  if ('onExit' in loaded !== (version === 4)) throw new Error(`this is not version ${version} of signal-exit`)
  const onExit = loaded.onExit ?? loaded
  onExit(() => void print(`exit hook ${version}`))
}

async function job() {
  after.forEach(loadSignalExit)
  print('began')
  await once(process.stdin, 'data')
  print('finished')
}

// A listener for the signal would change what the library does, so the program wraps the dispatch of events instead.
const emit = process.emit
let hasHeard = false
process.emit = function (event, ...args) {
  if (/^SIG(TERM|INT)$/.test(event) && !hasHeard) {
    hasHeard = true
    print('heard')
    // A parent such as npm forwards a copy of the signal that the whole process group has received.
    if (isForwarded) setImmediate(() => (emit.call(this, event, ...args), print('copied')))
  }
  return emit.call(this, event, ...args)
}

before.forEach(loadSignalExit)
if (handles) process.on(handles, () => print('handled'))
const client = await connect({ endpoints, ttl: '10m' })

if (kind === 'worker') {
  const worker = await client.work({ job }, { workflow: name })
  worker.signal.addEventListener('abort', () => print('stopped'))
} else if (kind === 'instance') {
  await client.joinGroup(name, { handle: job })
} else {
  const leading = client.election(name).lead(async ({ signal }) => {
    print('began')
    await once(signal, 'abort')
    print(`resigned ${signal.reason.code}`)
  })
  print('campaigns')
  await leading
}
