// Turns a protocol's text into its stored definition, and a stored definition into a compiled protocol.
import { PetrelError, printable, quote } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import { LIMITS } from '../api/limits.js'
import { type Params, type Protocol, PROTOCOL_KEYS, protocolSchema } from '../api/protocol.js'
import { sortedObject } from '../base/collections.js'
import { sizeOf } from './action.js'
import { type CompiledProtocol, compileProtocol } from './compile.js'
import { type Path, DefinitionError } from './definition-error.js'
import { parseShape } from './parse-shape.js'
import { unknownName } from './spelling.js'
import { isMap } from './values.js'
import { describeDefinitionError, readYaml } from './yaml-file.js'

/**
 * In YAML, `student:` with nothing after it is null. In these parts of a file, that means an empty section, role,
 * action or channel.
 */
export const MAY_BE_BLANK = {
  sections: ['params', 'roles', 'places', 'actions', 'together', 'channels', 'invariants'],
  rowsOf: ['roles', 'actions', 'channels'],
}

/**
 * Validates a protocol's text and returns its definition, which is JSON that is the same however the file was laid out.
 */
export function prepareDefinition({ text, file, params = {} }: Omit<PrepareQuery, 'type'>): string {
  const definition = readYaml(text, file, (value) => {
    const protocol = withParams(parseProtocol(tidy(value)), params)
    checkGroupSizes(compileProtocol(protocol))
    return JSON.stringify(protocol, sortKeys)
  })
  if (Buffer.byteLength(definition) <= LIMITS.protocolBytes) return definition
  throw new PetrelError('LIMIT', `the protocol is larger than ${LIMITS.protocolBytes} bytes as JSON`)
}

export function compileDefinition(definition: string): CompiledProtocol {
  try {
    return compileProtocol(parseProtocol(JSON.parse(definition)))
  } catch (error) {
    if (error instanceof SyntaxError) throw new PetrelError('INVALID', 'the definition is not valid JSON')
    return refuse(error)
  }
}

/** This check is separate from compiling, because a session that was stored with a larger group must still load. */
export function checkGroupSizes({ groups }: CompiledProtocol): void {
  const large = groups.find((group) => sizeOf(group) > LIMITS.groupParties)
  if (!large) return
  const most = `a together group has at most ${LIMITS.groupParties} parties, and ${quote(large.name)} has more`
  throw new PetrelError('LIMIT', `${most}; the barrier recipe takes up to ${LIMITS.parties}`)
}

export function compileWithParams(protocol: Protocol, overrides: Params): CompiledProtocol {
  try {
    return compileProtocol(withParams(protocol, overrides))
  } catch (error) {
    return refuse(error)
  }
}

/** Throws a DefinitionError as a PetrelError that names its path, and throws any other error as it is. */
export function refuse(error: unknown): never {
  throw error instanceof DefinitionError
    ? new PetrelError(error.code, printable(describeDefinitionError(error)))
    : error
}

function sortKeys(_key: string, value: unknown): unknown {
  return isMap(value) ? sortedObject(Object.entries(value)) : value
}

/** Fills in blank sections, and drops `$schema`, which is only for editors. */
function tidy(protocol: unknown): unknown {
  if (!isMap(protocol)) return protocol
  delete protocol.$schema
  for (const section of MAY_BE_BLANK.sections) if (protocol[section] === null) delete protocol[section]
  for (const rows of MAY_BE_BLANK.rowsOf.map((section) => protocol[section]).filter(isMap)) {
    for (const name of Object.keys(rows)) rows[name] ??= {}
  }
  return protocol
}

function parseProtocol(value: unknown): Protocol {
  const kind = kindOf(value) ?? 'protocol'
  if (kind !== 'protocol')
    throw new DefinitionError([kind], `this file declares a ${kind}, and a session needs a protocol`)
  const keysAt = ([table]: Path): string[] => PROTOCOL_KEYS[(table ?? 'top') as keyof typeof PROTOCOL_KEYS]
  return parseShape(protocolSchema, value, keysAt)
}

/**
 * Tells the kinds of files apart by the key that holds their name. A file with `tasks` is a workflow even if that key
 * is misspelt.
 */
export function kindOf(file: unknown): 'protocol' | 'workflow' | 'group' | undefined {
  if (!isMap(file)) return undefined
  const named = (['protocol', 'workflow', 'group'] as const).find((kind) => kind in file)
  return named ?? ('tasks' in file ? 'workflow' : undefined)
}

/** Overrides params. Text is accepted for a number or a boolean, because a command line can give only text. */
function withParams(protocol: Protocol, overrides: Params): Protocol {
  if (Object.keys(overrides).length === 0) return protocol
  const params = { ...protocol.params }
  for (const [name, given] of Object.entries(overrides)) {
    if (!Object.hasOwn(params, name))
      throw new DefinitionError(['params'], unknownName('param', name, Object.keys(params)))
    const type = typeof params[name]
    const literal = typeof given === 'string' && type !== 'string' && /^(-?(0|[1-9]\d{0,14})|true|false)$/.test(given)
    const value = literal ? (JSON.parse(given) as number | boolean) : given
    if (typeof value !== type) {
      const expected = { number: 'a whole number', boolean: 'true or false' }[type as string] ?? 'text'
      throw new DefinitionError(['params', name], `expected ${expected}, but was given ${quote(String(given))}`)
    }
    params[name] = value
  }
  return { ...protocol, params }
}
