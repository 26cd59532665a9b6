// A Kubernetes API server on loopback. It validates and admits objects, and has no controller or kubelet to run them.
import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child, eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { temporaryFolder } from './temporary.js'

const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`)

/** Resolves to a function that runs kubectl against it. */
export async function startApiServer(t) {
  const folder = await temporaryFolder(t)
  const port = await freePorts(3)
  const [store, storePeer] = [1, 2].map((offset) => `http://127.0.0.1:${port + offset}`)
  const [keyFile, tokenFile, token] = [join(folder, 'accounts.key'), join(folder, 'tokens.csv'), randomUUID()]
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  await writeFile(keyFile, privateKey.export({ type: 'sec1', format: 'pem' }))
  await writeFile(tokenFile, `${token},admin,1,system:masters\n`)

  const start = (program, values) => {
    const child = new Child([program, ...flags(values)])
    t.teardown(() => child.stop('SIGKILL'))
    return child
  }
  const servers = [
    start('etcd', {
      'data-dir': join(folder, 'etcd'),
      'listen-client-urls': store,
      'advertise-client-urls': store,
      'listen-peer-urls': storePeer,
      'initial-advertise-peer-urls': storePeer,
      'initial-cluster': `default=${storePeer}`,
    }),
    start('kube-apiserver', {
      'etcd-servers': store,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': folder,
      'token-auth-file': tokenFile,
      'service-account-issuer': `https://127.0.0.1:${port}`,
      'service-account-key-file': keyFile,
      'service-account-signing-key-file': keyFile,
    }),
  ]

  const access = flags({
    server: `https://127.0.0.1:${port}`,
    'certificate-authority': join(folder, 'apiserver.crt'),
    token,
  })
  // With no home of the user's, it reads no kubeconfig.
  const kubectl = (...args) =>
    new Child(['kubectl', ...access, ...args], { env: { PATH: process.env.PATH, HOME: folder } })
  await eventually(async () => {
    const dead = servers.find(({ process }) => process.exitCode !== null)
    if (dead) throw new Error(dead.stderr)
    return (await kubectl('get', '--raw=/readyz').exited) === 0
  })
  return kubectl
}
