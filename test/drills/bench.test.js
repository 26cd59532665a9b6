import { spawnSync } from 'node:child_process'
import { chmodSync } from 'node:fs'
import t from 'tap'
import { Child } from '#chaos/process/child.js'

function bench(flags, env) {
  const command = [process.execPath, 'bench/compare.js', '--turns', '1', '--warm', '0', ...flags]
  return new Child(command, { env: { ...process.env, ...env } }).result()
}

t.test('the benchmark names and skips a missing peer, and measures the rest', async (t) => {
  const env = { ETCD: 'no-such-etcd', ZOOKEEPER_CLASSPATH: 'no-such.jar' }
  const { status, stdout } = await bench(['--figures', 'handOffs,killed'], env)
  t.equal(status, 0)
  t.match(stdout, /zookeeper is missing and skipped: install.*\netcd is missing and skipped: install/)
  t.match(
    stdout,
    /\| hand-offs of one lock a second +\| [\d,.]+ .*\n\| pause when the leader is killed, ms +\| [\d,.]+ /,
  )
})

const skip = spawnSync('redis-server', ['--version']).status !== 0 && 'redis-server is not installed'

t.test('the benchmark gives a ratio to each Redis, with its durability', { skip }, async (t) => {
  const { status, stdout } = await bench(['--figures', 'locks', '--systems', 'petrel,redis,redis-replicated'])
  t.equal(status, 0)
  const number = (text) => Number(text.replaceAll(',', ''))
  const own = number(/cycles a second +\| ([\d,.]+)/.exec(stdout)[1])
  const peers = [...stdout.matchAll(/\| Redis: ([\d,.]+) +\| (.*?) +\| ([\d,.]+)/g)]
  t.match(
    peers.map(([, , durability]) => durability),
    [/its only node/, /WAIT/],
  )
  // Each of the three figures is rounded to three digits.
  for (const [, rate, , ratio] of peers) t.ok(Math.abs(number(ratio) * number(rate) - own) <= 0.02 * own)
})

t.test('a system that fails is named, and the others are still measured', async (t) => {
  const folder = t.testdir({ redis: '#!/bin/sh\n[ "$1" = --version ] && echo 7.0.0' })
  chmodSync(`${folder}/redis`, 0o755)
  const flags = ['--figures', 'locks', '--systems', 'petrel,redis']
  const { status, stdout } = await bench(flags, { REDIS: `${folder}/redis` })
  t.equal(status, 1)
  t.match(stdout, /redis failed or hung in start/)
  t.match(stdout, /\| lock-and-unlock cycles a second +\| [\d,.]+ /)
})
