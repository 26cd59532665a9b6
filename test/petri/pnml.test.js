import t from 'tap'
import { fire, isEnabled } from '#src/petri/net.js'
import { readPnml } from '#src/petri/pnml.js'

const label = (tag, text) => `<${tag}><text>${text}</text></${tag}>`
const value = (tag, text) => `<${tag}><value>${text}</value></${tag}>`
const place = (id, inside = '') => `<place id="${id}">${inside}</place>`
const transition = (id, inside = '') => `<transition id="${id}">${inside}</transition>`
const arc = (source, target, inside = '') => `<arc id="a" source="${source}" target="${target}">${inside}</arc>`
const document = (...parts) => `<pnml><net id="n">\n${parts.join('\n')}\n</net></pnml>`
const withNodes = (...parts) => document(place('p'), transition('t'), ...parts)
const weight = (text) => label('inscription', text)

/** The token counts of the only place, up to 5, at which the only transition fires, and what it leaves. */
function behaviour(xml) {
  const [only] = readPnml(xml).transitions
  const enabled = [0, 1, 2, 3, 4, 5].filter((tokens) => isEnabled(only, [tokens]))
  const marking = [0]
  fire(only, marking)
  return { enabled, change: marking[0] }
}

t.test('a weighted inhibitor is read in the spelling of each editor', async (t) => {
  const spellings = [
    arc('p', 't', `${value('inscription', 'Default,3')}<type value="inhibitor"/>`),
    arc('p', 't', `${value('inscription', 3)}<type value="inhibition"/>`),
    arc('p', 't', `${weight(3)}<type value="inhibitorArc"/>`),
    arc('p', 't', weight(3) + label('arctype', 'inhibitor')),
    arc('t', 'p', weight(3) + label('type', 'inhibitor')),
    arc('p', 't', `${weight(3)}<kind text="INHIBITOR"/>`),
    `<arc source="p" target="t" type="inhibitor">${weight(3)}</arc>`,
    '<arc source="p" target="t" type="tapnInhibitor" inscription="[0,inf)" weight="3"/>',
    `<inhibitorArc source="p" target="t">${value('inscription', 3)}</inhibitorArc>`,
  ]
  for (const spelling of spellings) t.same(behaviour(withNodes(spelling)), { enabled: [0, 1, 2], change: 0 }, spelling)
  for (const none of ['', '<inscription/>', value('inscription', 'Default,0')]) {
    t.same(behaviour(withNodes(arc('p', 't', `${none}<type value="inhibitor"/>`))).enabled, [0], none)
  }
})

t.test('arcs between the same two nodes combine', async (t) => {
  const typed = (type, count) => arc('p', 't', weight(count) + label('type', type))
  const cases = [
    [[arc('p', 't'), arc('p', 't', weight(2)), arc('t', 'p')], [3, 4, 5], -2],
    [[typed('read', 4), typed('test', 2), arc('p', 't')], [4, 5], -1],
    [[typed('inhibitor', 4), typed('inhibitor', 3), typed('biflow', 1)], [1, 2], 0],
  ]
  for (const [arcs, enabled, change] of cases) t.same(behaviour(withNodes(...arcs)), { enabled, change })
})

t.test('a capacity limits what a firing leaves', async (t) => {
  const enabled = (capacity, ...arcs) =>
    behaviour(document(place('p', value('capacity', capacity)), transition('t'), ...arcs)).enabled
  t.same(enabled(3, arc('t', 'p', weight(2))), [0, 1])
  t.same(enabled(3, arc('t', 'p', weight(2)), arc('p', 't')), [1, 2])
  t.same(enabled(3, arc('t', 'p', weight(9))), [])
  t.same(enabled(0, arc('t', 'p')), [0, 1, 2, 3, 4, 5])
})

t.test('initial markings are read in each spelling', async (t) => {
  const net = readPnml(
    document(
      place('a', label('initialMarking', ' 5000000000\n')),
      place('b', value('initialMarking', 'Default,0,Red,2')),
      place('c', label('initialMarking', '<![CDATA[3]]>')),
      '<place id="d" initialMarking="4"/>',
      place('e', '<initialMarking>5<graphics/></initialMarking>'),
      place('f', '<initialMarking><text/></initialMarking>'),
    ),
  )
  t.same(net.initial, [5_000_000_000, 2, 3, 4, 5, 0])
})

t.test('final markings are read in each spelling', async (t) => {
  const entry = (id, tokens) => `<place idref="${id}"><text>${tokens}</text></place>`
  const finals = (...parts) => readPnml(document(place('p'), ...parts)).finals
  const two = `<marking>${entry('q', 2)}</marking><marking>${entry('p', 1)}</marking>`
  t.same(finals(place('q'), `<finalmarkings>${two}</finalmarkings>`).map(String), ['0,2', '1,0'])
  t.same(finals(place('q'), `<finalMarking>${entry('q', 2)}</finalMarking>`), [[0, 2]])
  t.same(finals(place('q', label('finalMarking', 2))), [[0, 2]])
  t.same(finals(place('q')), [])
})

t.test('pages, references and prefixes make one net, without what tools keep for themselves', async (t) => {
  const hidden = `<toolspecific>${place('x')}${label('initialMarking', 9)}${label('type', 'reset')}</toolspecific>`
  const xml = document(
    '<referencePlace id="r2" ref="r1"/>',
    `<page><page>${place('p', hidden)}<referenceTransition id="rt" ref="t"/></page>${hidden}</page>`,
    `<page><referencePlace id="r1" ref="p"/>${transition('t')}${arc('r2', 'rt', hidden)}</page>`,
  )
  t.match(readPnml(xml), { places: { length: 1 }, initial: [0], transitions: { length: 1 } })
  t.same(behaviour(xml), { enabled: [1, 2, 3, 4, 5], change: -1 })
  t.same(readPnml(xml.replace(/<(\/?)/g, '<$1x:')), readPnml(xml))
})

t.test('a WoPeD subprocess replaces its transition', async (t) => {
  const ends = [place('in', label('initialMarking', 1)), place('out')]
  const through = (id) => [transition(id), arc('in', id), arc(id, 'out')]
  const inner = [...ends, ...through('step')].join('')
  t.same(
    readPnml(document(...ends, ...through('sub'), `<page id="sub"><net>${inner}</net></page>`)),
    readPnml(document(inner)),
  )
})

t.test('names are made unique', async (t) => {
  const named = (id, name) => place(id, label('name', name))
  const xml = document(named('a', 'x'), named('b', '\n x'), named('c', 'x (a)'), place('constructor'), named('e', ''))
  t.same(readPnml(xml).places, ['x (a)′', 'x (b)', 'x (a)', 'constructor', 'e'])
})

t.test('a long chain of references is followed', async (t) => {
  const links = Array.from({ length: 20_000 }, (_, at) => `<referencePlace id="r${at}" ref="r${at + 1}"/>`)
  t.equal(behaviour(document(links.join(''), place('r20000'), transition('t'), arc('t', 'r0'))).change, 1)
})

const priority = (id, level, timed = false) => transition(id, value('priority', level) + value('timed', timed))

t.test('priorities that decide nothing are accepted', async (t) => {
  t.equal(readPnml(document(priority('a', 2), priority('b', 2), priority('c', 1, true))).transitions.length, 3)
})

const REFUSED = [
  ['<svg/>', 1, /not a PNML file/],
  ['<pnml>\r<net>\r</pnml>', 3, /not well-formed XML: Missing end tag for element net$/],
  ['<pnml><net/>\n<net/></pnml>', 2, /second net/],
  ['<pnml><net type="http://www.pnml.org/version-2009/grammar/symmetricnet"/></pnml>', 1, /coloured/],
  ['<!DOCTYPE pnml [<!ENTITY a "b">]>\n<pnml>&a;</pnml>', 2, /entity isn't defined/],
  [document('<page>'.repeat(50_000)), undefined, /nests too deeply/],
  [document('<a/>'.repeat(4_000_000)), undefined, /more than 4000000 tags/],
  [withNodes(place('q', label('hlinitialMarking', 'all'))), 4, /coloured/],
  [withNodes(arc('p', 't', value('inscription', 'Red,1,Blue,1'))), 4, /coloured/],
  [withNodes(arc('p', 't', label('arctype', 'reset'))), 4, /arc "a" is of the type "reset"/],
  [withNodes('<transportArc source="p" transition="t" target="p"/>'), 4, /"transport"/],
  [withNodes(arc('p', 't', label('type', 'read') + label('arctype', 'inhibitor'))), 4, /both/],
  [withNodes(priority('a', 1), priority('b', 2)), 5, /priorities are not supported/],
  [withNodes(transition('x', label('type', 'XOR'))), 4, /XOR/],
  [withNodes('<transition id="g" guard="x &gt; 1"/>'), 4, /guards are not supported/],
  [withNodes(arc('p', 'nowhere')), 4, /target "nowhere", which is no place or transition/],
  [withNodes(arc('p', 'p')), 4, /joins two places/],
  [withNodes(place('t')), 4, /id of another node/],
  [withNodes('<place/>'), 4, /has no id/],
  [withNodes('<referencePlace id="a" ref="b"/>', '<referencePlace id="b" ref="a"/>'), 4, /cycle/],
  [withNodes('<referencePlace id="a" ref="t"/>'), 4, /refers to a transition/],
  [withNodes('<referencePlace id="a" ref="b"/>'), 4, /ref "b"/],
  [withNodes(place('q', label('initialMarking', 2) + value('capacity', 1))), 4, /more than its capacity/],
  [withNodes(place('q', '<initialMarking><token/></initialMarking>')), 4, /holds <token>/],
  [withNodes(arc('p', 't', weight('9007199254740993'))), 4, /the most is/],
  ...['-1', '1.5', '1,000', '1.000', 'Default,#(p)', 'ω'].map((text) => [
    withNodes(arc('p', 't', weight(text))),
    4,
    /expected a whole number/,
  ]),
]

t.test('what cannot be read faithfully is refused with its line and cause', async (t) => {
  for (const [xml, line, message] of REFUSED) {
    t.throws(() => readPnml(xml), { name: 'PnmlError', message, ...(line && { line }) }, String(message))
  }
})
