// A view is what a read of the cluster returns. Each view has one definition, a schema in this folder, from which both its
// TypeScript type and its description in /openapi.json come. A doc comment on a field appears in the user's editor, and a
// `describe` text appears in /openapi.json. Nothing is parsed with these schemas, so every file other than the HTTP
// front end's responses imports this folder with `import type`, and programs do not pay for building them.
import { z } from 'zod'

export const text = z.string()
export const integer = z.int()
export const boolean = z.boolean()
export const timestamp = integer.describe('Milliseconds since 1970.')
