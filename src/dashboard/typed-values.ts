// Reads what a person has typed into a form, by the same rules for numbers as HTTP and the command line.
import { checkExact, isChangedByReading } from '../api/exact-json.js'

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i

export function parseNumber(text: string, subject: string): number {
  if (!DECIMAL.test(text)) throw new Error(`${subject} must be a number, such as 12 or 3.5.`)
  if (isChangedByReading(text.replace(/^\+/, '')))
    throw new Error(`${subject} cannot hold the number ${text} exactly. Nothing was saved.`)
  return Number(text)
}

export function parseJson(text: string, subject: string): unknown {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch {
    throw new Error(`${subject} is not valid JSON.`)
  }
  checkExact(text, subject)
  return value
}
