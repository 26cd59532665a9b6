import { keepYoungGenerationSmall } from '../server/engine.js'
import { stopSignal } from './signals.js'

export async function serve({ config, insecure }: { config: string; insecure?: boolean }): Promise<void> {
  keepYoungGenerationSmall()
  const [{ loadConfig }, { runNode }] = await Promise.all([import('../server/config.js'), import('../server/node.js')])
  await runNode(await loadConfig(config, { insecure }), stopSignal())
}
