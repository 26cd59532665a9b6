const DECIMAL = /^[+-]?(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i
const JSON_STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi

/** Writes the size of a decimal in one standard way, so that `1.50` and `15e-1` compare as equal. */
function normalized(text: string): string | undefined {
  const match = DECIMAL.exec(text)
  if (!match) return undefined
  const [, whole = '', fraction = '', exponent = '0'] = match
  const digits = (whole + fraction).replace(/^0+/, '')
  return digits === '' ? '0' : `${digits.replace(/0+$/, '')}e${Number(exponent) + digits.length - fraction.length}`
}

/** Refuses a number that would be stored as a different one than was typed. */
export function parseNumber(text: string, subject: string): number {
  const typed = normalized(text)
  if (typed === undefined) throw new Error(`${subject} must be a number, such as 12 or 3.5.`)
  const value = Number(text)
  if (normalized(String(value)) !== typed) {
    throw new Error(`${subject} cannot hold the number ${text} exactly: it would become ${value}. Nothing was saved.`)
  }
  return value
}

export function parseJson(text: string, subject: string): unknown {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch {
    throw new Error(`${subject} is not valid JSON.`)
  }
  for (const [token] of text.matchAll(JSON_STRING_OR_NUMBER)) if (!token.startsWith('"')) parseNumber(token, subject)
  return value
}
