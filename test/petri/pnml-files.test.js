import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { readModelFile } from '#src/cli/model-file.js'
import { NETS, readTable, skip } from '../support/known-nets.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('published nets have their known sizes', { skip }, async (t) => {
  const extras = new Map(readTable('extra.tsv').map((row) => [row.file, row]))
  for (const { file, outcome, places, transitions } of readTable('expected.tsv')) {
    if (outcome === 'refuse') {
      await t.rejects(readModelFile(join(NETS, file)), /:\d+: .*coloured net/, file)
      continue
    }
    const { net } = await readModelFile(join(NETS, file))
    const { arcs, initial_tokens: tokens } = extras.get(file)
    const found = [net.places.length, net.transitions.length, net.arcs.length, net.initial.reduce((a, b) => a + b)]
    t.strictSame(found, [places, transitions, arcs, tokens].map(Number), file)
  }
})

async function readerIn(t) {
  const file = join(await temporaryFolder(t), 'model')
  return (content, params) => writeFile(file, content).then(() => readModelFile(file, params))
}

const body = '<pnml><net id="n"><place id="café"/></net></pnml>'
const declared = (encoding) => `<?xml version="1.0" encoding="${encoding}"?>\r\n${body}`

t.test('a PNML file is read in the encoding that it states', async (t) => {
  const read = await readerIn(t)
  const wide = (text) => Buffer.from(text, 'utf16le')
  const files = [
    body,
    `\n\n${body}`,
    `\r\n${declared('UTF-8')}`,
    `\ufeff${declared('utf-8')}`,
    declared('utf-16'),
    Buffer.from(declared('ISO-8859-1'), 'latin1'),
    wide(`\ufeff${declared('UTF-16')}`),
    wide(`\ufeff${declared('UTF-16')}`).swap16(),
    wide(declared('UTF-16LE')),
  ]
  for (const content of files) t.same((await read(content)).net.places, ['café'])
  await t.rejects(read(Buffer.from(declared('UTF-8'), 'latin1')), /model: it is not UTF-8 text/)
  await t.rejects(read(declared('Klingon')), /its encoding, Klingon, is unknown/)
})

t.test('nets and protocols are told apart by their content', async (t) => {
  const read = await readerIn(t)
  const { protocol } = await read('<<: { protocol: p }\nparams: { n: 1 }\nplaces: { a: n }', { n: '4' })
  t.same(protocol.net.initial, [4])
  await t.rejects(read(body, { n: '4' }), /has no params/)
  await t.rejects(read('<pnml>\n<net>'), /model:2: not well-formed/)
  await t.rejects(read('\n\nprotocol: 1'), /model:3: protocol: expected text/)
  await t.rejects(read('#'.repeat(300_000)), /a protocol has at most/)
})
