import 'level'

// On Node a Level is a ClassicLevel, but its types list only what browsers have too.
declare module 'level' {
  interface Level {
    compactRange(start: string, end: string): Promise<void>
  }
}
