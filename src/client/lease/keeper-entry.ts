/**
 * What the keeper thread runs: a file, or source text. A user's bundler would leave the file behind, so in the packaged
 * library scripts/bundle/library.js replaces this module by one that holds the thread's whole source.
 */
export const KEEPER_ENTRY: URL | string = new URL('./keeper-worker.js', import.meta.url)
