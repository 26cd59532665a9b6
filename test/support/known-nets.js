import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const NETS = fileURLToPath(new URL('../../../shared/nets', import.meta.url))

export function readTable(name) {
  const [headings, ...rows] = readFileSync(join(NETS, name), 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split('\t'))
  return rows.map((row) => Object.fromEntries(headings.map((heading, at) => [heading, row[at]])))
}

export const skip = !existsSync(NETS) && 'the collection of third-party nets is not beside this checkout'
