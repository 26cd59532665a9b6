// `petrel serve` runs one node in this process.
import type { Command } from 'commander'
import { restartWithAllocatorSettings } from '../../node/allocator.js'
import { keepYoungGenerationSmall, limitGarbageInLargeHeap } from '../../node/v8-tuning.js'
import { INSECURE_OPTION } from '../options.js'
import { stopSignal } from '../signals.js'

export function defineServe(command: Command): void {
  command
    .requiredOption('--config <file>', "the node's node.yaml")
    .option(...INSECURE_OPTION)
    .action(serve)
}

async function serve({ config, insecure }: { config: string; insecure?: boolean }): Promise<void> {
  restartWithAllocatorSettings()
  // V8 is tuned before the node's modules load, so that the setting already applies to them.
  keepYoungGenerationSmall()
  limitGarbageInLargeHeap()
  const [{ loadConfig }, { runNode }] = await Promise.all([
    import('../../node/config.js'),
    import('../../node/node.js'),
  ])
  await runNode(await loadConfig(config, { insecure }), stopSignal())
}
