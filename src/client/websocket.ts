import { WebSocket } from 'ws'
import { lookup, prefetchHost } from '../base/resolver.js'
import { isAddress, parseAddress } from '../wire/address.js'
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

export function describeDialError({ code = '', message }: NodeJS.ErrnoException, tls: Tls | undefined): string {
  if (code === 'ECONNRESET' && !tls) return 'it hung up; if it serves TLS, set PETREL_CA'
  // The error for a name with several addresses has the code of the first, and no message.
  return REASONS[code] ?? (message || code)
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
  const options = { perMessageDeflate: false, ca: tls?.ca, lookup: lookUpHost }
  const socket = new WebSocket(`${tls ? 'wss' : 'ws'}://${endpoint}/`, options)
  let live = true
  const end = (reason: string): void => {
    if (live) events.closed(reason)
    live = false
  }
  socket.on('open', () => live && events.opened())
  socket.on('message', (data) => live && events.frame((data as Buffer).toString()))
  socket.on('error', (error) => end(describeDialError(error, tls)))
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
  if (isAddress(endpoint)) prefetchHost(parseAddress(endpoint).host)
}
