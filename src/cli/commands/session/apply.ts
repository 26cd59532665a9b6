// `petrel session apply` creates a session or changes its protocol, and prints what has changed.
import { printable } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { readTextFile } from '../../../base/text-file.js'
import type { ProtocolChange, SessionUpdate } from '../../../client/index.js'
import { findSession, NO_LISTS, withClient } from '../../cluster-access.js'
import { type ClientFlags, parseParams } from '../../options.js'
import { report, shellWord, table } from '../../output.js'

type ApplyFlags = ClientFlags & { param?: string[]; force?: boolean; dryRun?: boolean }

export async function apply(name: string, file: string, flags: ApplyFlags): Promise<void> {
  const { force, dryRun = false } = flags
  const params = parseParams(flags.param)
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks the file too, but a mistake in it should be reported even if no cluster can be reached.
  const { prepareDefinition } = await import('../../../spec/definition.js')
  prepareDefinition({ text, file, params })
  const { update, overrides = {} } = await withClient(flags, async (client) => ({
    overrides: (await findSession(client, name, NO_LISTS))?.overrides,
    update: await client.updateSession(name, text, { file, params, force, dryRun }),
  }))
  report({ ...update, dryRun }, flags.json, () => [
    ...describeUpdate(update, dryRun),
    ...describeOverrides(update, overrides),
    ...update.warnings.map((warning) => `warning: ${warning}`),
  ])
}

/** A value from `session set` outlasts the update, so an edit of that param in the file has no effect. */
function describeOverrides({ name, changes }: SessionUpdate, overrides: Record<string, unknown>): string[] {
  const isRemoved = (param: string): boolean =>
    changes.some((change) => change.section === 'params' && change.name === param && change.after === null)
  return Object.entries(overrides)
    .filter(([param]) => !isRemoved(param))
    .map(([param, value]) =>
      printable(
        `the param ${param} stays at ${JSON.stringify(value)}, which an operator has set; ` +
          `to use the file's value, run: petrel session set ${shellWord(name)} --reset ${shellWord(param)}`,
      ),
    )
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
