// Formats operations as text for findings and reports.
import { KEY_VALUE } from './edn.js'
import type { Fields, Operation } from './operation.js'

const MAX_TEXT_LENGTH = 160

export const shortened = (text: string): string =>
  text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH / 2)} … ${text.slice(-MAX_TEXT_LENGTH / 2)}` : text

export const fieldsText = (fields: Fields): string =>
  Object.entries(fields)
    .map(([name, value]) => `${name} ${JSON.stringify(value)}`)
    .join(', ')

export function resultText({ output, error, return: returned }: Operation): string {
  if (returned === Infinity) return 'never returned'
  const { until, ...rest } = output
  const lasting = until === undefined ? '' : `, certain to be held until ${until} ms`
  return [error, fieldsText(rest)].filter(Boolean).join(': ') + lasting
}

/** Describes a call in enough detail to find it in its history. */
export function callText(operation: Operation): string {
  const { f, process, workload, call, input } = operation
  const began = workload === KEY_VALUE ? `line ${call}` : `${call.toFixed(1)} ms`
  const details = [fieldsText(input), resultText(operation)].filter(Boolean).map(shortened).join('; ')
  return `the ${f} that process ${process} began at ${began}${details && ` (${details})`}`
}
