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
