import { LIMITS } from '../../../api/limits.js'
import { readTextFile } from '../../../base/text-file.js'
import { prepareDefinition } from '../../../spec/definition.js'
import { withClient } from '../../cluster-access.js'
import type { ClientFlags } from '../../options.js'
import { report } from '../../output.js'
import { parseParams } from '../../params.js'

export type CreateFlags = ClientFlags & { param?: string[]; force?: boolean }

export async function create(name: string, file: string, flags: CreateFlags): Promise<void> {
  const params = parseParams(flags.param)
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks it too, but a mistake in a file should not need a cluster to be found.
  prepareDefinition({ text, file, params })
  const session = await withClient(flags, async (client) => {
    await client.createSession(name, text, { file, params, force: flags.force })
    return client.getSession(name)
  })
  report(session, flags.json, ({ protocol }) => [`session ${name} runs the protocol ${protocol}`])
}
