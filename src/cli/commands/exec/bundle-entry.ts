// The entry point of the bundle from which `petrel exec` runs. The guard process takes about as long to start as
// everything else together, so it is started before the rest of the bundle is evaluated.
import { discardSpareSupervisor, startSpareSupervisor } from './start-supervisor.js'

export async function run(): Promise<void> {
  startSpareSupervisor()
  // Commander ends the process itself after `--help` or a bad flag.
  process.once('exit', discardSpareSupervisor)
  await (await import('../../run.js')).run()
  discardSpareSupervisor()
}
