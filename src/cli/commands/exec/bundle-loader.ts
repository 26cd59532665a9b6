// Loads the bundle of `petrel exec` with the bytecode that the build has saved for it, which spares V8 the compiling.
import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { fileURLToPath } from 'node:url'
import { Script } from 'node:vm'
import type * as Entry from './bundle-entry.js'

/** Bytecode fits only the Node that made it. Any other Node finds no file of this name, and compiles the source. */
export const BYTECODE_FILE = `run.${process.version}-${process.platform}-${process.arch}.bytecode`

/** Compiles the source as a CommonJS module. V8 ignores bytecode that was made under other flags. */
export function compile(source: string, filename: string, cachedData?: Buffer): Script {
  return new Script(`(function (exports, require, __filename) {${source}\n})`, { filename, cachedData })
}

export function load(): typeof Entry {
  const file = fileURLToPath(new URL('run.js', import.meta.url))
  const bytecode = new URL(BYTECODE_FILE, import.meta.url)
  const script = compile(readFileSync(file, 'latin1'), file, existsSync(bytecode) ? readFileSync(bytecode) : undefined)
  const exports = {} as typeof Entry
  const evaluate = script.runInThisContext() as (exports: object, require: NodeJS.Require, filename: string) => void
  evaluate(exports, createRequire(file), file)
  return exports
}
