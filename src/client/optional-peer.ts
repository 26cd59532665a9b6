// Loads the packages that a program installs only if it needs them. They are looked up at run time, so that a bundler
// neither fails on one that is absent nor tries to bundle LevelDB's native code.
import Module from 'node:module'
import { resolve } from 'node:path'

/** webpack rewrites any call of `createRequire` that it recognises, and warns if it cannot. */
const requireFrom = Reflect.get(Module, 'createRequire')

/** Returns the package's module, or undefined if it is not installed. A package that is broken throws. */
export function loadOptionalPeer(name: 'level' | '@opentelemetry/api'): unknown {
  // In a bundle, `import.meta.url` may be missing or name the machine that built it, so the main script comes next.
  for (const file of [import.meta.url, resolve(process.argv[1] ?? 'main.js')].filter(Boolean)) {
    const load = requireFrom(file)
    try {
      load.resolve(name)
    } catch {
      continue
    }
    return load(name)
  }
  return undefined
}
