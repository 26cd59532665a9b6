import { readdirSync, readFileSync } from 'node:fs'
import t from 'tap'

const SOURCE = new URL('../../src/', import.meta.url)

t.test('an operation is named only where it is defined, handled and called', async (t) => {
  const files = readdirSync(SOURCE, { recursive: true }).filter(
    (file) => /\.tsx?$/.test(file) && /\bunpark\b/.test(readFileSync(new URL(file, SOURCE), 'utf8')),
  )
  t.ok(files.includes('api/messaging-operations.ts'), 'the search finds the definition')
  t.ok(files.length <= 5, `"unpark" is named in ${files.join(', ')}`)
})
