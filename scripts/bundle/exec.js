// Bundles `petrel exec`, its guard process and the guard's thread. They are CommonJS, which Node starts sooner.
import { setFlagsFromString } from 'node:v8'
import { BYTECODE_FILE, compile } from '#src/cli/commands/exec/bundle-loader.js'
import { COMMONJS_MANIFEST } from './files.js'
import { bundleForNode } from './node.js'

/** The bundle runs only for `exec`, so it never follows program.ts's imports of the other commands. */
const OTHER_COMMANDS = /^\.\/commands\/(?!exec\/)/

const bundle = (module, name, options) =>
  bundleForNode(`dist/src/cli/commands/exec/${module}`, name, { format: 'cjs', external: [OTHER_COMMANDS], ...options })

/** V8 normally compiles a function at its first call, and the bytecode would then hold next to nothing. */
function bytecodeOf(source) {
  setFlagsFromString('--no-lazy')
  const script = compile(source, 'run.js')
  // The bytecode records V8's flags, and is accepted only under the same ones.
  setFlagsFromString('--lazy')
  return script.createCachedData()
}

/** The files belong three folders below package.json, as program.ts is, because it reads the version from there. */
export async function bundleExec() {
  const main = await bundle('bundle-entry.js', 'run.js', { minify: true })
  return {
    ...main,
    [BYTECODE_FILE]: bytecodeOf(main['run.js']),
    ...(await bundle('bundle-loader.js', 'loader.js')),
    ...(await bundle('supervisor.js', 'supervisor.js')),
    ...(await bundle('command-thread.js', 'command-thread.js')),
    'package.json': COMMONJS_MANIFEST,
  }
}
