// Writes the JSON Schemas in schemas/ from the zod schemas that read the files.
import { writeFileSync } from 'node:fs'
import { configSchema } from '#src/node/config.js'
import { groupJsonSchema, protocolJsonSchema, toJsonSchema, workflowJsonSchema } from '#src/spec/json-schema.js'

const schemas = {
  protocol: protocolJsonSchema(),
  group: groupJsonSchema(),
  workflow: workflowJsonSchema(),
  node: toJsonSchema(configSchema, 'Petrel node'),
}
for (const [name, schema] of Object.entries(schemas)) {
  writeFileSync(new URL(`../schemas/${name}.json`, import.meta.url), `${JSON.stringify(schema, null, 2)}\n`)
}
