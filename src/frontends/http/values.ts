// Encodes the inputs, outputs and data objects that HTTP callers give to workflows, within their size limits.
import { z } from 'zod'
import { toJson } from '../../api/bodies.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Writes } from '../../api/workflow-operations.js'
import { asTooLarge } from './errors.js'

export const resultFields = {
  output: z.unknown().optional(),
  data: z.unknown().optional().describe('A map with a new value for each data object that it writes.'),
}

export function textOf(value: unknown, subject: string): string {
  try {
    return toJson(value ?? null, subject, LIMITS.valueBytes)
  } catch (error) {
    return asTooLarge(error)
  }
}

export function writesOf(data: unknown = {}): Writes {
  if (typeof data !== 'object' || data === null || Array.isArray(data))
    throw new PetrelError('INVALID', 'the body: data: expected a map')
  const entries = Object.entries(data)
  if (entries.length > LIMITS.dataObjects) throw new PetrelError('INVALID', 'the body: data: no task writes so many')
  return entries.map(([name, value]) => ({ name, value: textOf(value, `the data object ${quote(name)}`) }))
}
