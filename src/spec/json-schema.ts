// Generates the JSON Schemas with which editors check the files of protocols, workflows and groups.
import { z } from 'zod'
import { groupSchema } from '../api/groups.js'
import { durationSchema, protocolSchema } from '../api/protocol.js'
import { workflowFileSchema } from '../api/workflow.js'
import { MAX_DURATION_MS } from '../base/duration.js'
import { MAY_BE_BLANK } from './definition.js'

type JsonSchema = z.core.JSONSchema.BaseSchema

const DURATION: JsonSchema = {
  anyOf: [
    { type: 'number', minimum: 0, maximum: MAX_DURATION_MS },
    { type: 'string', pattern: String.raw`^\s*(\d+|(\d+(\.\d+)? ?(ms|s|m|h|d) ?)+)\s*$` },
  ],
}

/** Describes a file as people write it. The schema uses draft 7, which most editors support. */
export function toJsonSchema(schema: z.ZodType, title: string): JsonSchema {
  return z.toJSONSchema(schema.meta({ title }), {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (zodSchema === durationSchema) Object.assign(jsonSchema, DURATION)
    },
  })
}

const $schema = z.string().optional().describe('Where an editor finds this schema. Petrel ignores it.')

export const groupJsonSchema = (): JsonSchema => toJsonSchema(groupSchema.extend({ $schema }), 'Petrel group')

export const workflowJsonSchema = (): JsonSchema =>
  toJsonSchema(workflowFileSchema.extend({ $schema }), 'Petrel workflow')

export function protocolJsonSchema(): JsonSchema {
  const schema = toJsonSchema(protocolSchema.extend({ $schema }), 'Petrel protocol')
  for (const [key, section] of Object.entries(schema.properties ?? {})) {
    if (MAY_BE_BLANK.sections.includes(key)) allowBlank(section)
    if (MAY_BE_BLANK.rowsOf.includes(key) && typeof section === 'object') allowBlank(section.additionalProperties)
  }
  return schema
}

function allowBlank(schema: JsonSchema | boolean | undefined): void {
  if (typeof schema !== 'object') return
  if (schema.anyOf) schema.anyOf.push({ type: 'null' })
  else Object.assign(schema, { type: [schema.type, 'null'] })
}
