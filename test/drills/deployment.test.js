import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { cp, mkdir, readdir, readFile, writeFile } from 'node:fs/promises'
import { get } from 'node:https'
import { join, resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import { connect } from 'node:tls'
import t from 'tap'
import { parse } from 'yaml'
import { Child, eventually } from '#chaos/process/child.js'
import { startApiServer } from '../support/kubernetes.js'
import { commandsIn } from '../support/manual.js'
import { MANIFEST, Pods, PODS, statefulSet } from '../support/pods.js'
import { needing, outputOf, succeed } from '../support/programs.js'
import { clientOf } from '../support/real.js'

const UNITS = ['petrel@.service', 'petrel-backup.service', 'petrel-backup.timer'].map((name) =>
  resolve('cluster/systemd', name),
)
const SCRIPTS = ['cluster/container/petrel-node', 'cluster/container/seed', 'cluster/kubernetes/secret']
const CLEAN = { status: 0, stdout: '', stderr: '' }

const run = (...command) => new Child(command).result()
const read = (...path) => readFile(join(...path), 'utf8')

/** The nodes that a section of the manual gives to `petrel init`. */
function foundedIn(heading) {
  const [command] = /^petrel init (.*\\\n)*.*/m.exec(commandsIn('docs/deployment.md', heading))
  return [...command.matchAll(/(\S+)=(\S+)/g)].map(([, name, host]) => ({ name, endpoint: `${host}:7401` }))
}

t.test('systemd accepts the units, and finds the services well confined', needing('systemd-analyze'), async (t) => {
  // It exits 0 after a key that it does not know, so its silence counts too.
  t.same(await run('systemd-analyze', 'verify', ...UNITS), CLEAN)
  for (const unit of UNITS.filter((name) => name.endsWith('.service'))) {
    t.has(await run('systemd-analyze', 'security', '--offline=true', '--threshold=20', unit), { status: 0 })
  }
})

t.test('the units need nothing that systemd 239 lacks', async (t) => {
  // An older systemd ignores a setting that it does not know, which is harmless only if the setting confines.
  const confining = /^(Protect(Clock|Hostname|KernelLogs|Proc)|RestrictSUIDSGID|OOMPolicy)$/
  // Each of these is in the manual pages of systemd 239.
  const known = `After CapabilityBoundingSet Description DynamicUser Environment EnvironmentFile ExecStart ExecStartPre
    KillMode LimitNOFILE LockPersonality NoNewPrivileges OnCalendar Persistent PrivateDevices PrivateTmp
    ProtectControlGroups ProtectHome ProtectKernelModules ProtectKernelTunables ProtectSystem RandomizedDelaySec RemoveIPC
    Restart RestartSec RestrictAddressFamilies RestrictNamespaces RestrictRealtime RuntimeDirectory StandardInput
    StartLimitIntervalSec StateDirectory StateDirectoryMode SystemCallArchitectures SystemCallErrorNumber SystemCallFilter
    TimeoutStartSec TimeoutStopSec Type UMask User WantedBy Wants`.split(/\s+/)
  for (const file of UNITS) {
    const unit = await read(file)
    const newer = unit.match(/^\w+(?==)/gm).filter((key) => !known.includes(key) && !confining.test(key))
    t.same(newer, [])
    t.notMatch(unit.replaceAll('%%', ''), /%[^Sit]|^Type=exec/m)
  }
})

t.test('both stages of the image use Node 24', async (t) => {
  t.same((await read('cluster/container/Dockerfile')).match(/(?<=^FROM node:)\d+/gm), ['24', '24'])
})

t.test('ShellCheck accepts the scripts', needing('shellcheck'), async (t) => {
  t.same(await run('shellcheck', ...SCRIPTS), CLEAN)
})

t.test('Compose accepts its file, whose nodes are those of the manual', needing('docker-compose'), async (t) => {
  const env = { PATH: process.env.PATH, PETREL_DIR: '/prod', PETREL_USER: '1000:1000' }
  const command = ['docker-compose', '--file', 'cluster/container/compose.yaml', 'config']
  const { services } = parse(await succeed(command, { env }))
  const nodes = foundedIn('Compose')
  t.same(
    Object.keys(services).map((name) => ({ name, endpoint: `${name}:7401` })),
    nodes,
  )
  for (const [name, { environment, volumes }] of Object.entries(services)) {
    t.equal(environment.PETREL_ENDPOINTS, nodes.map(({ endpoint }) => endpoint).join())
    t.has(volumes, [{ source: name }, { source: `/prod/${name}`, read_only: true }], `${name} mounts what is its own`)
  }
})

t.test('the pods go by the names that the manual founds', async (t) => {
  const { metadata, spec } = await statefulSet()
  const nodes = Array.from({ length: spec.replicas }, (_, at) => `${metadata.name}-${at}`).map((name) => ({
    name,
    endpoint: `${name}.${spec.serviceName}.${metadata.namespace}.svc:7401`,
  }))
  t.same(foundedIn('Kubernetes'), nodes)
  const { value } = spec.template.spec.containers[0].env.find(({ name }) => name === 'PETREL_ENDPOINTS')
  t.equal(value, nodes.map(({ endpoint }) => endpoint).join())
})

t.test('Kubernetes admits the manifest and the Secret', needing('kube-apiserver', 'etcd', 'kubectl'), async (t) => {
  const [kubectl, { folder, dir }] = await Promise.all([startApiServer(t), Pods.found(t)])
  const secret = join(folder, 'secret.yaml')
  await writeFile(secret, await succeed(['cluster/kubernetes/secret', dir]))
  // A pod that is not "restricted" is only a warning here, since no controller makes the pods.
  const apply = (...args) => outputOf(kubectl('apply', '--validate=strict', '--warnings-as-errors', ...args))
  t.match(await apply('-f', MANIFEST), /statefulset.apps\/petrel created/)
  t.match(await apply('--server-side', '-f', secret), /secret\/petrel serverside-applied/)
})

t.test('promtool accepts the alerts, and their tests pass', needing('promtool'), async (t) => {
  const [config, alerts, tests] = ['prometheus', 'alerts', 'alerts.test'].map(
    (name) => `cluster/prometheus/${name}.yaml`,
  )
  t.has(await run('promtool', 'check', 'config', '--syntax-only', config), { status: 0 })
  t.has(await run('promtool', 'check', 'rules', '--lint-fatal', alerts), { status: 0 })
  t.has(await run('promtool', 'test', 'rules', tests), { status: 0, stderr: '' })
})

t.test(
  "the containers' commands, as plain processes",
  { skip: process.platform !== 'linux' && 'needs Linux' },
  async (t) => {
    const pods = await Pods.found(t)
    const [first, second, third] = PODS
    const [ca, token] = [await read(pods.dir, 'ca.crt'), (await read(pods.dir, 'admin.token')).trim()]
    const hasData = (pod) => existsSync(join(pods.volumeOf(pod), 'node/data'))
    const waits = (child) => eventually(() => child.stderr.includes('waiting to be seeded'))
    const forbiddenCopy = join(pods.folder, 'copy')
    await cp(join(pods.dir, first), forbiddenCopy, { recursive: true })
    let client, hold

    async function votersAfterReplacing(pod) {
      await pods.containerOf(pod).prints(/has joined again/)
      const { members } = await eventually(async () => {
        const view = await client.admin.members()
        return view.members.length === 3 && view.members.every(({ state }) => state === 'voter') && view
      })
      return Object.fromEntries(members.map(({ id, memberId }) => [id, memberId]))
    }

    await t.test('the Secret has no data, and no key of the authority or an admin', async (t) => {
      const files = ['node.yaml', 'token', 'tls.crt', 'tls.key', 'ca.crt']
      t.same(
        pods.secretKeys,
        PODS.flatMap((pod) => files.map((file) => `${pod}.${file}`)),
      )
    })

    await t.test('seeding moves the data, and only to its own node', async (t) => {
      await Promise.all(PODS.map((pod) => waits(pods.start(pod))))
      t.match(await pods.seed(second, join(pods.dir, first)), { status: 1, stderr: /node.yaml is not the one/ })
      t.notOk(await pods.isReady(first))
      for (const pod of [first, second]) {
        t.match(await pods.seed(pod), { status: 0, stderr: /seeded/ })
        t.notOk(existsSync(join(pods.dir, pod, 'data')), 'no copy is left')
      }
      await eventually(() => pods.isReady(first))
      client = await clientOf(t.parent, pods.endpoints, { token, tls: { ca }, retryFor: '60s' })
      hold = await client.lock('kept').acquire({ owner: 'test' })
    })

    await t.test('a node that is seeded late has joined through the others', async (t) => {
      t.same(await votersAfterReplacing(third), { [first]: 1, [second]: 2, [third]: 4 })
      t.match(await pods.seed(third), { status: 0, stderr: /founding data is dropped/ })
    })

    await t.test(
      'a wiped node is not seeded again, waits for a majority, and comes back as a new member',
      async (t) => {
        await pods.wipe(first)
        t.equal(await pods.stop(second), 0, 'SIGTERM stops a container cleanly')
        await waits(pods.start(first))
        t.match(await pods.seed(first), { status: 1, stderr: /seeded once/ })
        t.match(await pods.seed(first, forbiddenCopy), { stderr: /founding data is dropped/ }, 'not even from a copy')
        t.notOk(hasData(first))
        pods.start(second)
        t.same(await votersAfterReplacing(first), { [first]: 5, [second]: 2, [third]: 4 })
        await eventually(() => pods.isReady(first))
        const own = await clientOf(t, [pods.endpoints[0]], { token, tls: { ca }, discover: false, retryFor: '60s' })
        t.has((await own.getSession('lock/kept')).holders, [{ fence: hold.fence }], 'it has what was acknowledged')
      },
    )

    await t.test('a new certificate in the Secret is served without a restart', async (t) => {
      const pidFile = join(pods.volumeOf(third), 'node/pid')
      const pid = await read(pidFile)
      await pods.petrel('cert', `${third}=127.0.0.1`, '--dir', pods.dir)
      const { fingerprint256 } = new X509Certificate(await read(pods.dir, third, 'tls.crt'))
      await pods.mountSecret()
      await eventually(async () => {
        const socket = connect({ host: '127.0.0.1', port: Number(pods.endpoints[2].split(':')[1]), ca })
        await once(socket, 'secureConnect')
        const served = socket.getPeerCertificate().fingerprint256
        socket.destroy()
        return served === fingerprint256
      })
      t.equal(await read(pidFile), pid)
    })

    await t.test('a read-only token gets every metric that the alerts use', async (t) => {
      const { secret } = await client.admin.createToken('prometheus', { kind: 'read' })
      const request = get(`https://${pods.endpoints[0]}/metrics`, {
        ca,
        headers: { authorization: `Bearer ${secret}` },
      })
      const [response] = await once(request, 'response')
      const served = (await text(response)).match(/(?<=^# TYPE )petrel_\w+/gm) ?? []
      const used = (await read('cluster/prometheus/alerts.yaml')).match(/petrel_\w+/g)
      t.same(
        used.filter((name) => !served.includes(name)),
        [],
      )
    })

    await t.test("the backup unit's command saves a backup, with a token made in a container", async (t) => {
      const [etc, runtime, backups] = ['etc', 'run', 'petrel-backup'].map((name) => join(pods.folder, name))
      for (const folder of [etc, join(runtime, 'petrel-backup'), backups]) await mkdir(folder, { recursive: true })
      await writeFile(join(etc, 'backup.token'), await pods.admin(first, 'token', 'create', 'backup', '--admin'))
      await writeFile(join(etc, 'ca.crt'), ca)
      const expansions = { '%S': pods.folder, '%t': runtime, '/etc/petrel': etc, '%%': '%', $$: '$' }
      const unit = (await read(UNITS[1])).replace(/%[St%]|\$\$|\/etc\/petrel/g, (specifier) => expansions[specifier])
      const setting = (key) => new RegExp(`^${key}=(.*)`, 'm').exec(unit)[1]
      const env = { PATH: pods.path, PETREL_ENDPOINTS: pods.endpoints.join() }
      await succeed(['sh', '-c', setting('ExecStartPre').replace(/^\+/, '')], { env })
      const input = setting('StandardInput').replace(/^file:/, '')
      const printed = await succeed(['sh', '-c', `${setting('Environment')} ${setting('ExecStart')} < ${input}`], {
        env,
      })
      t.match(printed, /is verified: 1 session/)
      t.match((await readdir(backups)).join(), /^[A-Z][a-z]{2}-\d\d\.bak$/)
    })
  },
)
