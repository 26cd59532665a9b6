import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { messageOf } from './assert.js'

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text; save it as UTF-8',
}

/** Reads UTF-8, with or without a byte order mark, and stops reading once the file is past the limit. */
export async function readTextFile(path: string, maxBytes: number): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(path, { end: maxBytes }))
    if (bytes.length > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`)
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes)
  } catch (error) {
    const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)
    throw new Error(`cannot read ${path}: ${reason}`, { cause: error })
  }
}
