// Compiles and bundles to dist/, first installing the dependencies if this is a fresh clone.
import { spawnSync } from 'node:child_process'
import { chmodSync, existsSync } from 'node:fs'

const COMPILER = 'node_modules/typescript/bin/tsc'

function run(command, ...args) {
  const { status } = spawnSync(command, args, { stdio: 'inherit' })
  if (status !== 0) process.exit(status ?? 1)
}

// Without scripts, or npm would run this file again. LevelDB ships prebuilt and needs none.
if (!existsSync(COMPILER)) {
  console.error('Installing the dependencies and building.')
  run('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund')
}
run(process.execPath, COMPILER)
await import('./bundle.js')
chmodSync('dist/src/cli/main.js', 0o755)
