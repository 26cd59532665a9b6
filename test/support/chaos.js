import { spawnFor } from './real.js'
import { temporaryFolder } from './temporary.js'

/** Starts the chaos tool, with `scratch` as the folder for its temporary files. */
export async function startChaos(t, args) {
  const [out, scratch] = [await temporaryFolder(t), await temporaryFolder(t)]
  const command = [process.execPath, 'dist/chaos/real/main.js', '--out', out, ...args.split(' ')]
  return { scratch, chaos: spawnFor(t, command, { env: { ...process.env, TMPDIR: scratch } }) }
}

/** Runs until each fault in `args` has struck, asserts a pass, and returns the summary. */
export async function passChaos(t, args) {
  const { chaos } = await startChaos(t, `${args} --duration 1s --json`)
  const { status, stdout, stderr } = await chaos.result()
  t.equal(status, 0, status === 0 ? 'the run passes' : stdout + stderr)
  return JSON.parse(stdout)
}
