import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { Child } from '#chaos/process/child.js'
import { removeFolderInUse } from '#chaos/process/remove-folder.js'
import { temporaryFolder } from '../support/temporary.js'

/** Like a node that finds its data gone, this program writes a marker as soon as a file disappears. */
const MARKS_DAMAGE = `
  const { readdirSync, writeFileSync } = require('node:fs')
  const count = readdirSync('.').length
  console.log('watching')
  while (readdirSync('.').length === count);
  writeFileSync('damaged', '')`

t.test('a folder is removed although a process adds a file during the removal', async (t) => {
  const folder = join(await temporaryFolder(t), 'data')
  mkdirSync(folder)
  for (let file = 0; file < 3000; file++) writeFileSync(join(folder, `${file}`), '')
  const writer = new Child([process.execPath, '-e', MARKS_DAMAGE], { cwd: folder })
  t.teardown(() => writer.stop())
  await writer.prints(/watching/)
  removeFolderInUse(folder)
  t.notOk(existsSync(folder))
})
