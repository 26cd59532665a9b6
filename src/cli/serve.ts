import { loadConfig } from '../server/config.js'
import { runNode } from '../server/node.js'
import { stopSignal } from './options.js'

export async function serve({ config }: { config: string }): Promise<void> {
  await runNode(await loadConfig(config), stopSignal())
}
