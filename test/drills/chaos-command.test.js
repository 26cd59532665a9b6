import { mkdir, readFile, stat, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import t from 'tap'
import { Child } from '#chaos/process/child.js'
import { FAULTS } from '#chaos/real/faults.js'
import { commandFor, parseOptions } from '#chaos/real/options.js'
import { schedule } from '#chaos/real/schedule.js'
import { temporaryFolder } from '../support/temporary.js'

const chaos = (...args) => new Child([process.execPath, 'dist/chaos/real/main.js', ...args]).result()

async function check(t, lines, ...args) {
  const folder = await temporaryFolder(t)
  const file = join(folder, 'history')
  await writeFile(file, lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\n'))
  return chaos('--check', file, '--out', folder, ...args)
}

const RUN = { type: 'run', version: 1, seed: 7, nodes: 3, clients: 1, faults: [], workloads: [], command: 'AGAIN' }
const END = { type: 'end', at: 900, finished: true, counts: {} }
const acquire = (id, at, fence, key = 'k') => [
  { type: 'invoke', id, at, process: 'c1.1', workload: 'locks', key, f: 'acquire', input: {} },
  { type: 'ok', id, at: at + 1, output: { fence, until: at + 50 } },
]

t.test('a bad option exits 2 and names what is valid', async (t) => {
  t.match(await chaos('--faults', 'delay,meteor'), { status: 2, stderr: /"meteor" is not one of: kill-leader, / })
  t.match(await chaos('--duration', 'soon'), { status: 2, stderr: /from 1s to 1h/ })
  t.match(await chaos('--nodes', '1', '--faults', 'partition'), { status: 2, stderr: /needs --nodes 2 or more/ })
  t.match(await chaos('--python-clients', '1', '--workloads', 'undo'), { status: 2, stderr: /workloads: locks, / })
})

t.test('the printed command gives the same options again', async (t) => {
  for (const args of ['--nodes 1 --duration 1500', '--faults none', '--faults delay,kill-all --workloads pool']) {
    const options = parseOptions(args.split(' '))
    t.same(parseOptions(commandFor(options).split(' ').slice(4)), options)
  }
})

t.test('a seed fixes the schedule, and every fault comes before any comes twice', async (t) => {
  const names = [...FAULTS.keys()]
  const roundsOf = (seed) => {
    const rounds = schedule(seed, names)
    return names.map(() => rounds.next().value)
  }
  t.same(roundsOf(1), roundsOf(1))
  t.notSame(roundsOf(1), roundsOf(2))
  const dealt = roundsOf(1).flatMap(({ faults }) => faults.map(({ name }) => name))
  t.same(dealt.slice(0, names.length).sort(), names.toSorted())
  t.ok(dealt.length > names.length, 'some overlap')
})

t.test('a violation exits 1, and its report escapes what the history says', async (t) => {
  const key = '<script>"&'
  // The note is what makes the second grant early.
  const note = { type: 'note', id: 'a', output: { until: 500 } }
  const lines = [RUN, ...acquire('a', 0, 1, key), note, ...acquire('b', 100, 2, key), END]
  const { status, stdout } = await check(t, lines)
  t.equal(status, 1)
  t.match(stdout, /every token held[^]*To run it again: AGAIN/)
  const page = await readFile(/Report: (.*)/.exec(stdout)[1], 'utf8')
  t.match(page, /class="culprit"><td>c1.1<\/td><td>&#60;script&#62;&#34;&#38;/)
  t.notMatch(page, /<script|https?:/)
})

t.test('a run that showed too little, was cut short or saw a node exit does not pass', async (t) => {
  const few = await check(t, [{ ...RUN, workloads: ['locks'] }, ...acquire('a', 0, 1), END])
  t.match(few, { status: 3, stdout: /locks had 1 grants/ })
  t.match(await check(t, [RUN, { ...END, finished: false }]), { status: 3, stdout: /cut short/ })
  const exit = { type: 'problem', at: 5, check: 'exits', message: 'n1 exited' }
  t.match(await check(t, [RUN, exit, END]), { status: 1, stdout: /n1 exited/ })
})

t.test('a run with Python clients passes only if each form had grants on a key that JavaScript had', async (t) => {
  const run = { ...RUN, workloads: ['locks'], pythonClients: 2 }
  const grantTo = (process, fence, key) =>
    acquire(`g${fence}`, fence * 60, fence, key).map((event) => ({ ...event, process }))
  const others = [...Array(11).keys()].flatMap((fence) => grantTo(fence === 0 ? 'py1.1' : 'c1.1', fence))
  const stdout = /Grants: JavaScript 10, blocking Python 1, asyncio Python 1/
  t.match(await check(t, [run, ...others, ...grantTo('aio2.1', 11), END]), { status: 0, stdout })
  for (const last of [[], grantTo('aio2.1', 11, 'other')])
    t.match(await check(t, [run, ...others, ...last, END]), {
      status: 3,
      stdout: /asyncio Python had no grant in locks/,
    })
})

t.test('a hang is reported with the calls that were still open', async (t) => {
  const open = (id, process) => ({ ...acquire(id, 0)[0], process })
  const hang = { type: 'problem', at: 800, check: 'progress', message: 'c1 did not stop' }
  const { stdout } = await check(t, [RUN, open('killed', 'c1.1'), open('hung', 'c1.2'), hang, END], '--json')
  const [{ culprits }] = JSON.parse(stdout).findings
  t.same(
    culprits.map(({ process }) => process),
    ['c1.2'],
  )
})

t.test('EDN: a write in doubt may be read, and one that failed may not', async (t) => {
  const endingIn = (type) => [
    '{:process 0, :type :invoke, :f :put, :key "k", :value "a \\"b\\", c"}',
    `{:process 0, :type :${type}, :f :put, :key "k", :value "a \\"b\\", c"}`,
    '{:type :invoke :process 1 :f :get :key "k" :value nil :time 5}\r',
    '{:process 1, :type :ok, :f :get, :key "k", :value "a \\"b\\", c"}',
  ]
  const { status, stdout } = await check(t, endingIn('info'), '--json')
  t.equal(status, 0)
  t.match(JSON.parse(stdout), { verdict: 'pass', operations: { total: 2, ok: 1, unknown: 1 } })
  t.equal((await check(t, endingIn('fail'))).status, 1)
})

t.test('a history that cannot be read exits 2 and says where', async (t) => {
  t.match(await check(t, []), { status: 2, stderr: /it is empty/ })
  t.match(await check(t, [RUN, 'hello']), { status: 2, stderr: /history:2: expected a line/ })
  t.match(await check(t, [RUN, ...acquire('a', 0, 1)]), { status: 2, stderr: /calls may be missing/ })
  t.match(await check(t, ['{:process 0, :type :ok, :f :get, :key "k"}']), { status: 2, stderr: /:1: .* no such call/ })
})

const GET = '{:process 0, :type :invoke, :f :get, :key "7"}'

t.test('EDN: comments, a vector and the nemesis are passed over, and a violation names its call', async (t) => {
  const nemesis = ' {:process :nemesis, :type :info, :f :start, :value [:isolated {"n1" #{"n2"}}]}'
  const read = ' {:process 0, :type :ok, :f :get, :key "7", :value "a;b]"}] ; the end'
  const { status, stdout } = await check(t, ['; a history', `[${GET}`, nemesis, read])
  t.equal(status, 1)
  t.match(stdout, 'on key "7" explains the get that process 0 began at line 2 (value "a;b]")')
  const folder = dirname(/Report: (.*)/.exec(stdout)[1])
  await mkdir(join(folder, 'plain'))
  t.equal((await stat(folder)).mode, (await stat(join(folder, 'plain'))).mode, 'its folder follows the umask')
})

t.test('EDN that cannot be read is refused with the cause', async (t) => {
  t.match(await check(t, [`[${GET} ${GET}]`]), { status: 2, stderr: /found several/ })
  t.match(await check(t, ['{:process 0,', ':f :get}']), { status: 2, stderr: /does not end with \}/ })
  t.match(await check(t, ['{:process 0, :value [1 2]}']), { status: 2, stderr: /:value is a collection/ })
  t.match(await check(t, ['; nothing']), { status: 2, stderr: /no calls/ })
})
