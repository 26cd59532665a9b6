// The browser build uses this file in place of src/base/base64.ts, which needs Node's `Buffer`.

/** TypeScript's standard library does not declare these methods yet. */
type Bytes = Uint8Array & { toBase64(): string }
const Bytes = Uint8Array as typeof Uint8Array & { fromBase64(text: string): Uint8Array }

export const toBase64 = (bytes: Uint8Array): string => (bytes as Bytes).toBase64()
export const fromBase64 = (text: string): Uint8Array => Bytes.fromBase64(text)
