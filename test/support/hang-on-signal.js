// Preloaded into a node. At SIGUSR2 its main thread does what the file `hang` beside its node.yaml says: `spin` for
// ever, or sleep for that many milliseconds.
import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

process.on('SIGUSR2', () => {
  const how = readFileSync(join(dirname(process.argv.at(-1)), 'hang'), 'utf8')
  while (how === 'spin');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(how))
})
