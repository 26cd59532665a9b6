// Dials a node from Node, with the `ws` package, and describes in plain words why a dial has failed.
import type { IncomingMessage } from 'node:http'
import { WebSocket } from 'ws'
import { isAddress, parseAddress, splitEndpoint } from '../../api/address.js'
import { messageOf } from '../../base/assert.js'
import { lookup, prefetchHost } from '../../base/resolver.js'
import { trustOptions } from '../authorities.js'
import type { Tls } from './access.js'
import type { Dial } from './dial.js'

const UNTRUSTED = "its certificate is not from a trusted authority; name the cluster's ca.crt in PETREL_CA"
const REASONS: Record<string, string> = {
  ECONNREFUSED: 'nothing is listening',
  ENOTFOUND: 'no such host',
  EAI_AGAIN: 'no name server answered',
  EPROTO: 'it does not speak TLS',
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNTRUSTED,
  SELF_SIGNED_CERT_IN_CHAIN: UNTRUSTED,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNTRUSTED,
  CERT_SIGNATURE_FAILURE: UNTRUSTED,
}

/** At most this many characters are read of the body with which a server refuses a connection. */
const REFUSAL_LENGTH = 400

export function describeDialError(error: NodeJS.ErrnoException, tls: Tls | undefined): string {
  const { code = '' } = error
  if (code === 'ECONNRESET' && !tls) return 'it hung up; if it serves TLS, set PETREL_CA'
  // The error for a name with several addresses has the code of the first, which need not be that of the others.
  const codes = (error as { errors?: NodeJS.ErrnoException[] }).errors?.map((one) => one.code) ?? []
  return (codes.every((other) => other === code) ? REASONS[code] : undefined) ?? messageOf(error)
}

/**
 * A node gives its reason for refusing in the body. A proxy's HTML page would be noise, so only its status is reported.
 */
async function describeRefusal(response: IncomingMessage): Promise<string> {
  const status = `it answered ${response.statusCode} ${response.statusMessage}`.trim()
  if (response.headers['content-type']?.includes('html')) return status
  let body = ''
  try {
    for await (const chunk of response.setEncoding('utf8')) if ((body += chunk).length >= REFUSAL_LENGTH) break
  } catch {
    // The connection broke, and what has arrived is still worth showing.
  }
  return body.trim() === '' ? status : `${status}: ${body.slice(0, REFUSAL_LENGTH).trim()}`
}

export const dialWebSocket: Dial = (endpoint, events, tls) => {
  let resolving = false
  const lookUpHost: typeof lookup = (host, options, callback) => {
    resolving = true
    lookup(host, options, (...answer) => {
      resolving = false
      callback(...answer)
    })
  }
  const options = { perMessageDeflate: false, lookup: lookUpHost, ...(tls && trustOptions(tls)) }
  const socket = new WebSocket(`${tls ? 'wss' : 'ws'}://${endpoint}/`, options)
  let live = true
  const end = (reason: string): void => {
    if (live) events.closed(reason)
    live = false
  }
  socket.on('open', () => live && events.opened())
  socket.on('message', (data) => live && events.frame((data as Buffer).toString()))
  socket.on('error', (error) => end(describeDialError(error, tls)))
  socket.on('unexpected-response', (_, response) => {
    void describeRefusal(response).then((reason) => {
      end(reason)
      socket.terminate()
    })
  })
  socket.on('close', () => end('the connection closed'))
  return {
    get resolving() {
      return resolving
    },
    send: (frame) => socket.send(frame),
    close() {
      live = false
      socket.terminate()
    },
  }
}

dialWebSocket.prefetch = (endpoint) => {
  const { address } = splitEndpoint(endpoint)
  if (isAddress(address)) prefetchHost(parseAddress(address).host)
}
