// `petrel session apply` creates a session or changes its protocol, and prints what has changed.
import { printable } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { readTextFile } from '../../../base/text-file.js'
import type { ProtocolChange, SessionUpdate } from '../../../client/index.js'
import { withClient } from '../../cluster-access.js'
import { type ClientFlags, parseParams } from '../../options.js'
import { report, table } from '../../output.js'

type ApplyFlags = ClientFlags & { param?: string[]; force?: boolean; dryRun?: boolean }

export async function apply(name: string, file: string, flags: ApplyFlags): Promise<void> {
  const { force, dryRun = false } = flags
  const params = parseParams(flags.param)
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks the file too, but a mistake in it should be reported even if no cluster can be reached.
  const { prepareDefinition } = await import('../../../spec/definition.js')
  prepareDefinition({ text, file, params })
  const update = await withClient(flags, (client) => client.updateSession(name, text, { file, params, force, dryRun }))
  report({ ...update, dryRun }, flags.json, () => [
    ...describeUpdate(update, dryRun),
    ...update.warnings.map((warning) => `warning: ${warning}`),
  ])
}

function describeUpdate({ name, outcome, changes, marking }: SessionUpdate, dryRun: boolean): string[] {
  if (outcome === 'unchanged') return [`session ${name} already runs this protocol, so nothing changes`]
  const places = Object.entries(marking).map(([place, tokens]) => [place, String(tokens)])
  return [
    dryRun ? `session ${name} would be ${outcome}; this dry run has changed nothing` : `session ${name} is ${outcome}`,
    ...changes.flatMap(describeChange),
    ...(places.length > 0 ? ['resulting marking:', ...table(['PLACE', 'TOKENS'], places, '  ')] : []),
    ...(Object.values(marking).some((tokens) => tokens < 0)
      ? ['a place below zero evicts no holder: returned tokens first make up the shortfall']
      : []),
  ]
}

/** Prints a change as a diff does, with the old value after a minus and the new one after a plus. */
function describeChange({ section, name, before, after }: ProtocolChange): string[] {
  const line = (sign: string, value: unknown): string[] =>
    value === null
      ? []
      : [printable(`  ${sign} ${section}${name === null ? '' : `.${name}`}: ${JSON.stringify(value)}`)]
  return [...line('-', before), ...line('+', after)]
}
