// A view is what a read of the cluster returns. Each view has one definition, a schema in this folder, from which both its
// TypeScript type and its description in /openapi.json come. A doc comment on a field appears in the user's editor, and a
// `describe` text appears in /openapi.json. Nothing is parsed with these schemas, so every file other than the HTTP
// front end's responses imports this folder with `import type`, and programs do not pay for building them.
import { z } from 'zod'

export const text = z.string()
export const integer = z.int()
export const boolean = z.boolean()
export const timestamp = integer.describe('Milliseconds since 1970.')

/**
 * Use this in place of `z.object`, whose result passes the fields through a mapped type. The compiler leaves the doc
 * comments of mapped fields out of the declaration files, so users would not see them.
 */
export const object = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape) as unknown as z.ZodObject<Shape>
