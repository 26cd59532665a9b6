import { connect as connectHttp2 } from 'node:http2'
import { join } from 'node:path'
import { freePorts } from '../../dist/chaos/process/cluster.js'
import { times } from '../support/figures.js'
import { HOST } from '../support/servers.js'
import { ETCD, placements, VALUE } from './programs.js'

/** A lease lasts longer than a turn, so that none needs renewing. */
const LEASE_SECONDS = 600
const urlOf = (port) => `http://${HOST}:${port}`

// These helpers encode only as much of protobuf as four calls need: field numbers under 16, and texts under 128 bytes.
const bytesField = (number, bytes) => Buffer.concat([Buffer.of((number << 3) | 2, bytes.length), Buffer.from(bytes)])
const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)])
const intField = (number, value) => Buffer.of(number << 3, ...varint(value))

let leases = 0

/** A gRPC client on node:http2, with no library. It takes locks through etcd's own Lock service. */
function bareClient([{ port }]) {
  const session = connectHttp2(urlOf(port)).on('error', () => undefined)
  const call = (path, ...fields) =>
    new Promise((resolve, reject) => {
      const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' }
      const stream = session.request(headers)
      const chunks = []
      let outcome = {}
      for (const event of ['response', 'trailers']) stream.on(event, (latest) => (outcome = latest))
      stream.on('data', (chunk) => chunks.push(chunk)).on('error', reject)
      stream.on('close', () => {
        if (outcome['grpc-status'] === '0') resolve(Buffer.concat(chunks).subarray(5))
        else reject(new Error(outcome['grpc-message'] ?? 'the stream closed'))
      })
      const body = Buffer.concat([Buffer.alloc(5), ...fields])
      body[4] = body.length - 5
      stream.end(body)
    })
  return {
    writer(name) {
      const put = Buffer.concat([bytesField(1, name), bytesField(2, VALUE)])
      return () => call('/etcdserverpb.KV/Put', put)
    },
    async lock(name) {
      // The lease is the owner, so contenders cannot share one.
      const lease = intField(2, ++leases)
      await call('/etcdserverpb.Lease/LeaseGrant', intField(1, LEASE_SECONDS), lease)
      let keyField
      return {
        async acquire() {
          const reply = await call('/v3lockpb.Lock/Lock', bytesField(1, name), lease)
          const headerBytes = 2 + reply[1]
          keyField = bytesField(1, reply.subarray(headerBytes + 2))
        },
        release: () => call('/v3lockpb.Lock/Unlock', keyField),
      }
    },
    close: () => session.destroy(),
  }
}

export const etcd = {
  connect: bareClient,
  tunings: placements,

  async layOut(folder, { timeoutMs }) {
    const first = await freePorts(3)
    const nodes = times(3, (at) => ({ name: `n${at + 1}`, port: first + at, peerUrl: urlOf(first + 100 + at) }))
    const timing = timeoutMs ? { 'election-timeout': timeoutMs, 'heartbeat-interval': timeoutMs / 6 } : {}
    return nodes.map(({ name, port, peerUrl }) => {
      const flags = {
        name,
        'data-dir': join(folder, name),
        'listen-client-urls': urlOf(port),
        'advertise-client-urls': urlOf(port),
        'listen-peer-urls': peerUrl,
        'initial-advertise-peer-urls': peerUrl,
        'initial-cluster': nodes.map((node) => `${node.name}=${node.peerUrl}`).join(),
        ...timing,
      }
      return { port, command: [ETCD, ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)] }
    })
  },

  async roleOf({ port }) {
    const metrics = await (await fetch(`${urlOf(port)}/metrics`, { signal: AbortSignal.timeout(3000) })).text()
    if (/^etcd_server_is_leader 1/m.test(metrics)) return 'leader'
    return /^etcd_server_has_leader 1/m.test(metrics) && 'follower'
  },
}
