import { runWatchdog, type WatchdogOptions } from '../watchdog/watchdog.js'
import { stopSignal } from './options.js'

export async function watchdog(options: WatchdogOptions): Promise<void> {
  if ((options.config === undefined) === (options.dir === undefined)) {
    throw new Error("give either --config with a node's node.yaml, or --dir with a folder of nodes")
  }
  await runWatchdog(options, stopSignal())
}
