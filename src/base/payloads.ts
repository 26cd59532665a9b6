/**
 * Encodes a value as one line of JSON, followed by raw text payloads. `build` calls `attach` for each payload, and puts
 * the length that it returns in the value. A log entry's data is already JSON, and escaping it again would cost more
 * than everything else that a node does to store or send it.
 */
export function encodeWithPayloads(build: (attach: (text: string) => number) => unknown): string {
  let attached = ''
  const value = build((text) => {
    attached += text
    return text.length
  })
  return `${JSON.stringify(value)}\n${attached}`
}

/** Decodes the JSON line. Each call of `detach` returns the next payload, given that payload's length. */
export function decodeWithPayloads(whole: string): { value: unknown; detach: (length: number) => string } {
  let at = whole.indexOf('\n') + 1
  return { value: JSON.parse(whole.slice(0, at)), detach: (length) => whole.slice(at, (at += length)) }
}
