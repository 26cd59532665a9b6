import type { IteratorOptions } from 'classic-level'

// The package's types leave out abstract-level's hooks for subclasses.
declare module 'classic-level' {
  interface ClassicLevel<KDefault, VDefault> {
    _iterator(options: IteratorOptions<KDefault, VDefault>): unknown
    _clear(range: IteratorOptions<KDefault, VDefault>): Promise<void>
  }
}
