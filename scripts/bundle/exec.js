// Bundles `petrel exec`, its guard process and the guard's thread. They are CommonJS, which Node starts sooner.
import { COMMONJS_MANIFEST } from './files.js'
import { bundleForNode } from './node.js'

/** The bundle runs only for `exec`, so it never follows program.ts's imports of the other commands. */
const OTHER_COMMANDS = /^\.\/commands\/(?!exec\/)/

/** The files belong three folders below package.json, as program.ts is, because it reads the version from there. */
export async function bundleExec() {
  const options = { format: 'cjs', external: [OTHER_COMMANDS] }
  return {
    ...(await bundleForNode('dist/src/cli/run.js', 'run.js', { ...options, minify: true })),
    ...(await bundleForNode('dist/src/cli/commands/exec/supervisor.js', 'supervisor.js', options)),
    ...(await bundleForNode('dist/src/cli/commands/exec/command-thread.js', 'command-thread.js', options)),
    'package.json': COMMONJS_MANIFEST,
  }
}
