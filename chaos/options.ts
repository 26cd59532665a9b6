import type { Command } from 'commander'
import { EXIT } from './exit.js'

export const MAX_SEED = 2 ** 31 - 1

/** Bad options exit with 2, so that 1 always means a finding. */
export function parseOptions<Options extends object>(command: Command): Options {
  return command
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.usage))
    .parse()
    .opts<Options>()
}
