/**
 * JSON on one line, and after it texts that the JSON gives only the lengths of. An entry's data is JSON already, and
 * quoting it again would cost more than all else that a node does to store or send it.
 */
export function withAttachments(build: (attach: (text: string) => number) => unknown): string {
  let attached = ''
  const value = build((text) => {
    attached += text
    return text.length
  })
  return `${JSON.stringify(value)}\n${attached}`
}

/** `detach` gives the texts back, in the order in which they were attached. */
export function readAttachments(whole: string): { value: unknown; detach: (length: number) => string } {
  let at = whole.indexOf('\n') + 1
  return { value: JSON.parse(whole.slice(0, at)), detach: (length) => whole.slice(at, (at += length)) }
}
