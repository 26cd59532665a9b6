import t from 'tap'
import { Child } from '#chaos/process/child.js'

t.test('the benchmark names and skips a missing peer, and measures the rest', async (t) => {
  const flags = ['--rounds', '1', '--seconds', '1', '--warm', '0', '--strikes', '1', '--figures', 'handOffs,killed']
  const env = { ...process.env, ETCD: 'no-such-etcd', ZOOKEEPER_CLASSPATH: 'no-such.jar' }
  const { status, stdout } = await new Child([process.execPath, 'bench/compare.js', ...flags], { env }).result()
  t.equal(status, 0)
  t.match(stdout, /etcd is missing and skipped: install.*\nzookeeper is missing and skipped: install/)
  t.match(stdout, /\| hand-offs of one lock a second +\| [\d,.]+ \(.*\n\| pause, leader killed, ms +\| [\d,.]+ \(/)
})
