// Reads and prints the JSON values and message bodies that commands take and show.
import { isUtf8 } from 'node:buffer'
import { createInterface } from 'node:readline'
import type { Command } from 'commander'
import { PetrelError, quote } from '../api/errors.js'
import { checkExact } from '../api/exact-json.js'
import { LIMITS } from '../api/limits.js'
import { messageOf } from '../base/assert.js'
import { readFileBytes, readTextFile } from '../base/text-file.js'
import type { ClientFlags } from './options.js'
import { counted, report } from './output.js'

export type SendFlags = ClientFlags & { file?: string; timeout?: string }
export type Bodies = unknown[] | AsyncIterable<unknown>

export const withSendOptions = (command: Command): Command =>
  command
    .option('--file <file>', 'send this file as bytes')
    .option('--timeout <duration>', 'how long to wait for room (default: no limit)')
    .addHelpText('after', '\nThe body is JSON. If you give no body, each line of stdin is sent as one JSON message.')

function parse(text: string, subject: string, hint = 'a message is one line, and text goes in double quotes'): unknown {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch (error) {
    const position = /at position \d+/.exec(messageOf(error))?.[0]
    throw new PetrelError('INVALID', `${subject} is not JSON${position ? ` ${position}` : ''}: ${quote(text)}; ${hint}`)
  }
  checkExact(text, subject)
  return value
}

/**
 * Parses an argument as JSON. Node has already replaced any bytes that are not UTF-8 with U+FFFD, so that character is
 * the only sign of them.
 */
function parseArgument(argument: string, subject: string, hint?: string): unknown {
  if (!argument.includes('\ufffd')) return parse(argument, subject, hint)
  throw new PetrelError('INVALID', `${subject} is not UTF-8 text; if you mean the character U+FFFD, write \\ufffd`)
}

/** Returns the bodies to send: the argument, the bytes of `--file`, or else one body for each line of stdin. */
export async function bodiesFrom(argument: string | undefined, { file }: SendFlags): Promise<Bodies> {
  if (argument !== undefined && file !== undefined) throw new PetrelError('INVALID', 'give either a body or --file')
  if (file !== undefined) return [await readFileBytes(file, LIMITS.bodyBytes)]
  return argument === undefined ? linesOfStdin() : [parseArgument(argument, 'the body')]
}

/** Parses an argument that is either JSON, or `@FILE` for a file of JSON. */
export async function valueFrom(argument: string | undefined, subject: string): Promise<unknown> {
  const hint = 'keys and text go in double quotes, and no comma follows the last item'
  if (!argument?.startsWith('@')) return argument === undefined ? undefined : parseArgument(argument, subject, hint)
  return parse(await readTextFile(argument.slice(1), LIMITS.frameBytes), argument.slice(1), hint)
}

async function* linesOfStdin(): AsyncIterable<unknown> {
  let number = 0
  // Latin-1 keeps every byte, so that each line can be checked before it is decoded.
  for await (const raw of createInterface({ input: process.stdin.setEncoding('latin1'), crlfDelay: Infinity })) {
    number++
    const bytes = Buffer.from(raw, 'latin1')
    if (!isUtf8(bytes)) throw new PetrelError('INVALID', `line ${number} is not UTF-8 text`)
    const line = bytes.toString()
    // `trim` also removes a byte order mark.
    if (line.trim() !== '') yield parse(line.trim(), `line ${number}`)
  }
}

/** Sends the bodies one at a time, so that after a failure the error can say how many were sent. */
export async function sendAll(
  bodies: Bodies,
  post: (body: unknown) => Promise<{ id: number }>,
  { json }: SendFlags,
): Promise<void> {
  const ids: number[] = []
  try {
    for await (const body of bodies) ids.push((await post(body)).id)
  } catch (error) {
    if (ids.length === 0 || !(error instanceof PetrelError)) throw error
    throw new PetrelError(error.code, `${error.message} (after ${counted(ids.length, 'message')} had been sent)`)
  }
  report({ ids }, json, () => [ids.length === 1 ? `sent message ${ids[0]}` : `sent ${counted(ids.length, 'message')}`])
}

/** Prepares a message for `--json`. JSON cannot hold bytes, so a binary body goes under the key `bytes`, as base64. */
export const withBody = <T extends { body?: unknown }>({ body, ...rest }: T): object =>
  body instanceof Uint8Array ? { ...rest, bytes: Buffer.from(body).toString('base64') } : { ...rest, body }

export const describeBody = (body: unknown): string =>
  body instanceof Uint8Array ? `(${counted(body.length, 'byte')})` : (JSON.stringify(body) ?? '(too long to list)')
