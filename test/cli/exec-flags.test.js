import { execFileSync } from 'node:child_process'
import t from 'tap'
import { checkHoldFlags } from '#src/cli/commands/exec/hold-flags.js'
import { shellWord } from '#src/cli/output.js'

t.test('flags that make no request are refused with the cause', async (t) => {
  for (const [flags, message] of [
    [{}, /needs a --lock/],
    ...['a:50', 'a:0/1s', 'a:5/0s', 'a:5/soon', ':5/1s'].map((text) => [{ rate: [text] }, /NAME:LIMIT\/PER/]),
    [{ rate: ['a:5/1s', 'b'], cost: [2] }, /one --cost for each --rate/],
    [{ lock: ['a'], weight: 2 }, /--weight needs a --fair/],
    [{ adopt: 3, priority: 1 }, /takes no --priority/],
    ...['', ':', 'gpu:0', ':2', 'gpu:2x', 'gpu:9999999999'].map((text) => [{ semaphore: [text] }, /NAME:PERMITS/]),
    ...['prod', 'prod:', ':deploy'].map((text) => [{ action: [text] }, /SESSION:ACTION/]),
    [{ lock: ['a'], count: [2] }, /one --count for each/],
    [{ semaphore: ['a:2', 'b:2'], count: [2] }, /one --count for each/],
    [{ lock: ['a'], adopt: 3 }, /only what is parked/],
    [{ lock: ['a'], role: 'r' }, /--role is for/],
  ]) {
    t.throws(() => checkHoldFlags(flags), { code: 'INVALID', message })
  }
})

t.test('a suggested command gives a shell the name as it is', async (t) => {
  for (const name of ['lock/a:b', "it's $HOME; `x` *", '~', 'é "b" \\']) {
    t.equal(execFileSync('sh', ['-c', `printf %s ${shellWord(name)}`], { encoding: 'utf8' }), name)
  }
})
