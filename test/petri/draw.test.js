import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseXml } from '@rgrove/parse-xml'
import t from 'tap'
import { renderSvg } from '#src/cli/svg.js'
import { diagramOfNet } from '#src/petri/diagram.js'
import { readPnml } from '#src/petri/pnml.js'
import { compileDefinition, prepareDefinition } from '#src/spec/definition.js'
import { diagramOfProtocol } from '#src/spec/diagram.js'
import { spawnFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const compile = (text) => compileDefinition(prepareDefinition({ text }))
const descendants = (node) => (node.children ?? []).flatMap((child) => [child, ...descendants(child)])
const textsIn = (svg) => descendants(parseXml(svg)).flatMap(({ name, text }) => (name === 'text' ? [text] : []))

function linksOf({ places, steps, links }) {
  const names = new Map([...places, ...steps].map(({ id, name }) => [id, name]))
  return links.map(({ kind, from, to, label }) => `${kind}: ${names.get(from)} > ${names.get(to)} [${label}]`)
}

const kitchen = compile(`
protocol: kitchen
roles: { cook: { max: 4 } }
places: { ready: { red: 2, blue: 0 }, oven: 1, closed: 40 }
actions:
  bake: { role: cook, hold: oven, give: { ready.red: 2 }, unless: { closed: 3 } }
  clean: { take: [oven, oven], need: closed, preempts: bake, priority: 2, when: tokens.ready.blue < 5 }
  eat:
together: [{ eat: 3 }]
`)

t.test('a protocol is drawn as it was written', async (t) => {
  const picture = diagramOfProtocol(kitchen)
  t.same(linksOf(picture), [
    'give: bake > ready.red [2]',
    'hold: oven > bake [hold]',
    'unless: closed > bake [unless ≥ 3]',
    'take: oven > clean [2]',
    'need: closed > clean [need]',
    'preempts: clean > bake [preempts]',
  ])
  const texts = textsIn(await renderSvg(picture))
  const expected = ['role cook (max: 4)', 'role: cook', 'priority: 2', 'when: tokens.ready.blue < 5', '40']
  for (const text of [...expected, 'together: 3 × eat', 'ready, by token type']) t.ok(texts.includes(text), text)
})

t.test('an arc shows the delay after which its tokens come back', async (t) => {
  const picture = diagramOfProtocol(
    compile(`
protocol: calls
params: { rest: 5s }
places: { words: 20000, line: 1 }
actions:
  call: { spend: { words: 100 }, per: 1m, hold: line, cooldown: rest }
  ping: { spend: words, per: 250 }
`),
  )
  t.same(linksOf(picture), [
    'hold: line > call [hold, cooldown rest]',
    'spend: words > call [spend 100 per 1m]',
    'spend: words > ping [spend per 250ms]',
  ])
  t.ok(textsIn(await renderSvg(picture)).includes('spend 100 per 1m'))
})

t.test('a PNML net keeps its arcs, and a capacity is no inhibitor', async (t) => {
  const net = readPnml(`<pnml><net><place id="p"><capacity><value>4</value></capacity></place><transition id="t"/>
    <arc source="t" target="p" weight="2"/><arc source="t" target="p" type="inhibitor"/></net></pnml>`)
  t.same(linksOf(diagramOfNet(net)), ['give: t > p [2]', 'unless: p > t []'])
  t.same(diagramOfNet(net).places[0].notes, ['capacity 4'])
})

t.test('names stay text', async (t) => {
  const plain = [
    '"',
    '<b>x</b>',
    '&amp;',
    '&#60;',
    'a\\',
    '\\N \\G \\n',
    ']]>',
    '-->',
    'constructor',
    '日本語😀',
    'node',
  ]
  const shown = [...plain.map((name) => [name, name]), ['a\nb', 'a b'], ['\x1b\0\uffff', '\\u001b\\u0000\\uffff']]
  for (const [name, text] of [...shown, [' ', ' ']]) {
    const actions = { [name]: { role: name, hold: name } }
    const protocol = compile(JSON.stringify({ protocol: name, roles: { [name]: {} }, places: { [name]: 1 }, actions }))
    const texts = textsIn(await renderSvg(diagramOfProtocol(protocol)))
    t.equal(texts.filter((found) => found === text).length, 3, JSON.stringify(name))
  }
})

t.test('a layout that runs out of time gives way to the cheaper one, and a huge net is refused', async (t) => {
  const picture = diagramOfProtocol(kitchen)
  const attempt = (layout, timeoutMs) => ({ layout, nodes: Infinity, links: Infinity, timeoutMs })
  const tangled = { ...picture, links: Array(200).fill(picture.links).flat() }
  const svg = await renderSvg(tangled, [attempt('layered', 1), attempt('loose', 60_000)])
  t.notMatch(svg, /class="cluster"/)
  t.ok(textsIn(svg).includes('together: 3 × eat'))
  await t.rejects(renderSvg({ ...picture, places: Array(2001).fill(picture.places[0]) }), /too large to draw/)
})

t.test('petrel draw prints or saves the picture', async (t) => {
  const draw = (...args) => spawnFor(t, [process.execPath, 'dist/src/cli/main.js', 'draw', ...args]).result()
  const out = join(await temporaryFolder(t), 'net.svg')
  const printed = await draw('examples/deploys.yaml', '--param', 'parallel=17')
  t.ok(textsIn(printed.stdout).includes('17'))
  t.has(await draw('examples/deploys.yaml', '--param', 'parallel=17', '--out', out), { status: 0, stdout: '' })
  t.equal(await readFile(out, 'utf8'), printed.stdout)
  t.match(await draw('examples/deploys.yaml', '--out', `${out}.png`), { status: 2, stderr: /cannot end in \.png/ })
})
