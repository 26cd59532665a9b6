// A project that installs Petrel gets neither package-lock.json nor `overrides`. Only an exact version under
// `dependencies` reaches it, and npm then gives that same copy to every package whose range admits it.
import { readFileSync } from 'node:fs'
import t from 'tap'

const PINNED = {
  'runs while a command is applied, so every node must get the same result': ['@marcbachmann/cel-js', 'yaml', 'zod'],
  'has internals that src/transport relies on': [
    '@chainsafe/libp2p-noise',
    '@chainsafe/libp2p-yamux',
    '@libp2p/tcp',
    '@libp2p/utils',
    'libp2p',
  ],
  'has internals that src/storage/level-database.ts relies on': ['abstract-level', 'classic-level'],
}

const read = (file) => JSON.parse(readFileSync(file, 'utf8'))
const { dependencies } = read('package.json')
const { packages } = read('package-lock.json')

for (const [reason, names] of Object.entries(PINNED)) {
  for (const name of names) {
    t.test(`${name} is pinned, because it ${reason}`, async (t) => {
      const copies = Object.entries(packages).filter(([path]) => path.endsWith(`node_modules/${name}`))
      t.strictSame(
        copies.map(([, { version }]) => version),
        [dependencies[name]],
        'package.json names the exact version, and all packages share one copy of it',
      )
    })
  }
}
