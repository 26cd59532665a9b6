import { WebSocket } from 'ws'
import type { Dial } from './dial.js'

const REASONS: Record<string, string> = { ECONNREFUSED: 'nothing is listening', ENOTFOUND: 'no such host' }

export const dialWebSocket: Dial = (endpoint, events) => {
  const socket = new WebSocket(`ws://${endpoint}/`, { perMessageDeflate: false })
  let live = true
  const end = (reason: string): void => {
    if (live) events.closed(reason)
    live = false
  }
  socket.on('open', () => live && events.opened())
  socket.on('message', (data) => live && events.frame((data as Buffer).toString()))
  socket.on('error', ({ code = '', message }: NodeJS.ErrnoException) => end(REASONS[code] ?? message))
  socket.on('close', () => end('the connection closed'))
  return {
    send: (frame) => socket.send(frame),
    close() {
      live = false
      socket.terminate()
    },
  }
}
