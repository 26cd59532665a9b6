import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { messageOf } from './assert.js'

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
}

/** Reads a UTF-8 file, with or without a byte order mark. */
export async function readTextFile(path: string, maxBytes: number): Promise<string> {
  return decodeFile(path, await readFileBytes(path, maxBytes))
}

/** Reads a file, and throws if it is larger than `maxBytes`. The rest of an oversized file is never read. */
export async function readFileBytes(path: string, maxBytes: number): Promise<Buffer> {
  try {
    const bytes = await buffer(createReadStream(path, { end: maxBytes }))
    if (bytes.length > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`)
    return bytes
  } catch (error) {
    throw describeReadError(path, error)
  }
}

export function describeReadError(path: string, error: unknown): Error {
  const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)
  return new Error(`cannot read ${path}: ${reason}`, { cause: error })
}

export function decodeFile(path: string, bytes: Uint8Array, encoding = 'UTF-8'): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes)
  } catch (error) {
    const reason = error instanceof RangeError ? `its encoding, ${encoding}, is unknown` : `it is not ${encoding} text`
    throw new Error(`cannot read ${path}: ${reason}; save it as UTF-8`, { cause: error })
  }
}
