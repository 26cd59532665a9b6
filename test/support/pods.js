// The pods of cluster/kubernetes as plain processes on loopback, with folders for their volumes and their Secret.
import { mkdir, mkdtemp, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { parse, parseAllDocuments } from 'yaml'
import { Child } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { outputOf, pathWithPetrel, succeed } from './programs.js'
import { temporaryFolder } from './temporary.js'

export const MANIFEST = 'cluster/kubernetes/petrel.yaml'
export const PODS = ['petrel-0', 'petrel-1', 'petrel-2']
const ENTRY_POINT = resolve('cluster/container/petrel-node')

export async function statefulSet() {
  const documents = parseAllDocuments(await readFile(MANIFEST, 'utf8'))
  return documents.map((document) => document.toJS()).find(({ kind }) => kind === 'StatefulSet')
}

export class Pods {
  #running = new Map()

  /** Runs `petrel init` into `dir` and mounts the Secret. It starts nothing. */
  static async found(t) {
    const pods = new Pods()
    pods.folder = await temporaryFolder(t)
    t.teardown(() => Promise.all(PODS.map((pod) => pods.stop(pod))))
    pods.dir = join(pods.folder, 'prod')
    pods.path = await pathWithPetrel(join(pods.folder, 'bin'))
    pods.container = (await statefulSet()).spec.template.spec.containers[0]
    const port = await freePorts(PODS.length)
    pods.endpoints = PODS.map((_, at) => `127.0.0.1:${port + at}`)
    await pods.petrel('init', '--dir', pods.dir, ...PODS.map((pod, at) => `${pod}=${pods.endpoints[at]}`))
    await pods.mountSecret()
    return pods
  }

  petrel(...args) {
    return succeed(['petrel', ...args], { env: { PATH: this.path } })
  }

  /** As the kubelet does it: each key is a link through `..data`, which is swapped for every new version. */
  async mountSecret() {
    const { data } = parse(await succeed(['cluster/kubernetes/secret', this.dir]))
    const mount = join(this.folder, 'secret')
    const isNew = await mkdir(mount, { recursive: true })
    const version = await mkdtemp(join(mount, '..version'))
    for (const [key, content] of Object.entries(data)) {
      await writeFile(join(version, key), Buffer.from(content, 'base64'), { mode: 0o440 })
      if (isNew) await symlink(join('..data', key), join(mount, key))
    }
    await symlink(version, join(mount, '..next'))
    await rename(join(mount, '..next'), join(mount, '..data'))
    this.secretKeys = Object.keys(data)
  }

  volumeOf(pod) {
    return join(this.folder, 'volumes', pod)
  }

  /** What stands for `kubectl exec -i POD -- petrel-node`. */
  entryOf(pod) {
    const { value } = this.container.env.find(({ name }) => name === 'PETREL_FILES')
    const { mountPath } = this.container.volumeMounts.find(({ name }) => name === 'files')
    const files = value.replace('$(POD_NAME)', pod).replace(mountPath, join(this.folder, 'secret'))
    const settings = [`PETREL_FILES=${files}`, `PETREL_VOLUME=${this.volumeOf(pod)}`]
    return ['env', '-i', `PATH=${this.path}`, `PETREL_ENDPOINTS=${this.endpoints}`, ...settings, ENTRY_POINT]
  }

  start(pod) {
    const child = new Child([...this.entryOf(pod), 'run'])
    this.#running.set(pod, child)
    return child
  }

  containerOf(pod) {
    return this.#running.get(pod)
  }

  stop(pod) {
    return this.containerOf(pod)?.stop()
  }

  async wipe(pod) {
    await this.stop(pod)
    await rm(this.volumeOf(pod), { recursive: true })
  }

  seed(pod, from = join(this.dir, pod)) {
    return new Child(['cluster/container/seed', from, ...this.entryOf(pod)]).result()
  }

  async isReady(pod) {
    return (await new Child([...this.entryOf(pod), 'ready']).exited) === 0
  }

  async admin(pod, ...args) {
    const child = new Child([...this.entryOf(pod), 'admin', ...args], { stdio: 'pipe' })
    child.process.stdin.end(await readFile(join(this.dir, 'admin.token')))
    return outputOf(child)
  }
}
