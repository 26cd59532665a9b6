// Base64 for Node. The browser build replaces this file with src/browser/base64.ts.

export const toBase64 = ({ buffer, byteOffset, byteLength }: Uint8Array): string =>
  Buffer.from(buffer, byteOffset, byteLength).toString('base64')

/** Decodes into a new array, because a small Buffer shares its memory with unrelated Buffers. */
export const fromBase64 = (text: string): Uint8Array => new Uint8Array(Buffer.from(text, 'base64'))
