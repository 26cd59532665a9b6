import { keepYoungGenerationSmall } from '../../node/v8-tuning.js'
import { stopSignal } from '../signals.js'

export async function serve({ config, insecure }: { config: string; insecure?: boolean }): Promise<void> {
  keepYoungGenerationSmall()
  const [{ loadConfig }, { runNode }] = await Promise.all([
    import('../../node/config.js'),
    import('../../node/node.js'),
  ])
  await runNode(await loadConfig(config, { insecure }), stopSignal())
}
