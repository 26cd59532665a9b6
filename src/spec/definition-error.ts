export type Path = (string | number)[]

/** Reports a fault at one path of a definition. The code that has the definition's text adds the file and the line. */
export class DefinitionError extends Error {
  constructor(
    readonly path: Path,
    message: string,
    readonly code: 'INVALID' | 'LIMIT' = 'INVALID',
  ) {
    super(message)
  }
}
