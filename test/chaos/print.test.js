import t from 'tap'
import { Child } from '#chaos/process/child.js'

const LINE_LENGTH = 4_000_000
const PROGRAM = `
  import { printUnbuffered } from '#chaos/process/print.js'
  process.stdout.write('')
  for (const letter of 'ab') printUnbuffered(letter.repeat(${LINE_LENGTH}))
  process.kill(process.pid, 'SIGKILL')
`

t.test('lines that overfill a non-blocking pipe arrive whole, even if their process is then killed', async (t) => {
  const { status, stdout, stderr } = await new Child([process.execPath, '--input-type=module', '-e', PROGRAM]).result()
  t.same([status, stderr], ['SIGKILL', ''])
  t.ok(stdout === `${'a'.repeat(LINE_LENGTH)}\n${'b'.repeat(LINE_LENGTH)}\n`)
})
