import { WebSocket } from 'ws'
import type { Tls } from './access.js'
import type { Dial } from './dial.js'

const UNTRUSTED = "its certificate is not from a trusted authority; name the cluster's ca.crt in PETREL_CA"
const REASONS: Record<string, string> = {
  ECONNREFUSED: 'nothing is listening',
  ENOTFOUND: 'no such host',
  EPROTO: 'it does not speak TLS',
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNTRUSTED,
  SELF_SIGNED_CERT_IN_CHAIN: UNTRUSTED,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNTRUSTED,
  CERT_SIGNATURE_FAILURE: UNTRUSTED,
}

export function describeDialError({ code = '', message }: NodeJS.ErrnoException, tls: Tls | undefined): string {
  if (code === 'ECONNRESET' && !tls) return 'it hung up; if it serves TLS, set PETREL_CA'
  return REASONS[code] ?? message
}

export const dialWebSocket: Dial = (endpoint, events, tls) => {
  const socket = new WebSocket(`${tls ? 'wss' : 'ws'}://${endpoint}/`, { perMessageDeflate: false, ca: tls?.ca })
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
    send: (frame) => socket.send(frame),
    close() {
      live = false
      socket.terminate()
    },
  }
}
