// The flags that several commands share, and the parsers for the values of flags and arguments.
import { userInfo } from 'node:os'
import { type Command, InvalidArgumentError } from 'commander'
import { PetrelError, quote } from '../api/errors.js'
import type { Params } from '../api/protocol.js'

/** The flags of every command that talks to a cluster. */
export interface ClientFlags {
  endpoints?: string
  tokenFile?: string
  ca?: string
  tls?: boolean
  json?: boolean
}

export const JSON_OPTION = ['--json', 'print JSON'] as const
export const INSECURE_OPTION = ['--insecure', 'serve clients beyond loopback without TLS or tokens'] as const
export const ALIAS_OPTION = [
  '--alias <host>',
  'another host name for the certificate; may be repeated',
  repeated(text),
] as const
export const PARAM_OPTION = [
  '--param <name=value>',
  'set a param of the protocol; may be repeated',
  repeated(String),
] as const
export const LIMIT_OPTION = ['--limit <count>', 'list at most this many (default: 1000)', once(positive)] as const
export const BY_OPTION = [
  '--by <name>',
  "the person to record in the run's history (default: the current user)",
  once(text),
] as const

export const NODES_HELP =
  '\nWrite each node as NAME=HOST or NAME=HOST:PORT. Its peer port is 100 above its client port.'

/** The folder of the local cluster that `petrel up` runs. */
export const DEFAULT_DIR = '.petrel'
const MAX_LOCAL_NODES = 9

export type ByFlags = ClientFlags & { by?: string }

export const personOf = ({ by }: ByFlags): string => by ?? userInfo().username

/** Adds the flags that say how to reach a cluster. None takes a token itself, since other users can read a command line. */
export function withConnectOptions(command: Command): Command {
  return command
    .option(
      '--endpoints <list>',
      'host:port of any nodes, comma-separated (default: PETREL_ENDPOINTS, or the ports of "up")',
    )
    .option('--token-file <file>', 'a file with the token (default: PETREL_TOKEN, or PETREL_TOKEN_FILE)')
    .option('--ca <file>', 'use TLS, and trust the certificate authority in this file (default: PETREL_CA)')
    .option('--tls', "use TLS, and trust the system's certificate authorities (default: PETREL_TLS=1)")
}

/** Adds all of `ClientFlags`. */
export function withClientOptions(command: Command): Command {
  return withConnectOptions(command).option(...JSON_OPTION)
}

/** Adds a subcommand that talks to a cluster, such as the `list` of `petrel group list`. */
export function addVerb(parent: Command, usage: string, description: string): Command {
  return withClientOptions(parent.command(usage).description(description))
}

export function wholeNumber(min: number, max: number): (value: string) => number {
  return (value) => {
    if (/^-?\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value)
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`)
  }
}

/** Parses a value that may be any text, except one that looks like the next flag. */
export function text(value: string): string {
  // With NAME unset, `--lock $NAME -- job` would run the job under a lock named "--".
  if (value.startsWith('--')) throw new InvalidArgumentError('Its value is missing.')
  return value
}

/** Wraps a parser so that a repeated flag is an error. Commander would silently keep the last value. */
export function once<T>(parse: (value: string) => T): (value: string, earlier: T | undefined) => T {
  return (value, earlier) => {
    if (earlier !== undefined) throw new InvalidArgumentError('It may be given only once.')
    return parse(value)
  }
}

/** Wraps a parser so that the values of a repeated flag are collected in a list. */
export function repeated<T>(parse: (value: string) => T): (value: string, earlier: T[] | undefined) => T[] {
  return (value, earlier = []) => [...earlier, parse(value)]
}

export function positive(value: string): number {
  return wholeNumber(1, Number.MAX_SAFE_INTEGER)(value)
}

export const portNumber = wholeNumber(1, 65535)
export const nodeCount = wholeNumber(1, MAX_LOCAL_NODES)

/** Parses the values of `--param`. They stay text, because only the protocol knows the type of each param. */
export function parseParams(pairs: string[] = []): Params {
  return Object.fromEntries(
    pairs.map((pair) => {
      const split = pair.indexOf('=')
      if (split < 1) throw new PetrelError('INVALID', `--param takes NAME=VALUE, not ${quote(pair)}`)
      return [pair.slice(0, split), pair.slice(split + 1)]
    }),
  )
}

/** Parses the NAME=VALUE arguments and the `--reset` flags of a `set` command. A reset has the value null. */
export function parseChanges(noun: string, pairs: string[], resets: string[] = []): Map<string, string | null> {
  const changes = new Map<string, string | null>()
  const placeholder = noun.toUpperCase()
  const add = (name: string, value: string | null): void => {
    if (changes.has(name)) throw new PetrelError('INVALID', `the ${noun} ${quote(name)} is given twice`)
    changes.set(name, value)
  }
  for (const pair of pairs) {
    const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? []
    if (name === undefined) throw new PetrelError('INVALID', `set takes ${placeholder}=VALUE, not ${quote(pair)}`)
    add(name, value)
  }
  for (const name of resets) add(name, null)
  if (changes.size === 0)
    throw new PetrelError('INVALID', `set needs a ${placeholder}=VALUE or a --reset ${placeholder}`)
  return changes
}
