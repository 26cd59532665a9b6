// The entry point of the library's browser build. It supplies the browser's `Platform`, which has no keeper thread and
// no journal.
import { systemClock } from '../base/clock.js'
import type { Client } from '../client/client.js'
import { connectOn, type ConnectOptions } from '../client/connect.js'
import type { Dial } from '../client/connection/dial.js'
import type { Platform } from '../client/platform.js'

export * from '../client/api.js'

/**
 * After many failed connections, Chromium delays each new socket by up to this long. A dial that is given up sooner
 * counts as one more failure.
 */
const THROTTLE_MS = 5000

const dial: Dial = (endpoint, events, tls) => {
  const socket = new WebSocket(`${tls ? 'wss' : 'ws'}://${endpoint}/`)
  let opened = false
  socket.onopen = () => {
    opened = true
    events.opened()
  }
  socket.onmessage = ({ data }: MessageEvent<string>) => events.frame(data)
  socket.onclose = () =>
    events.closed(opened ? 'the connection closed' : "it is down, or this page is not among its node.yaml's origins")
  return {
    send: (frame) => socket.send(frame),
    close() {
      socket.onopen = socket.onmessage = socket.onclose = null
      socket.close()
    },
  }
}

/**
 * Builds the clock's `soon` from a message channel, because a timer would wait 4 ms, or a whole second in a hidden tab.
 */
function makeSoon(): (callback: () => void) => void {
  const { port1, port2 } = new MessageChannel()
  const callbacks: (() => void)[] = []
  port1.onmessage = () => callbacks.shift()?.()
  return (callback) => port2.postMessage(callbacks.push(callback))
}

/** A page has no process id, so a random number tells the tabs of one site apart. */
const pageName = (): string => `browser ${location.hostname.slice(0, 100)}:${PAGE_NUMBER}`
const PAGE_NUMBER = 100_000 + Math.floor(Math.random() * 900_000)

const platform: Platform = {
  defaultName: pageName,
  clock: { ...systemClock, soon: makeSoon() },
  dial,
  dialDelayMs: THROTTLE_MS,
  // `crypto.randomUUID` is not available to pages that are served without TLS.
  newKey: () =>
    [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16).padStart(8, '0')).join(''),
}

/**
 * Connects to a cluster, and resolves once any node answers. By default the client connects to the host that served the
 * page, with TLS if the page has TLS. A page from elsewhere must pass `endpoints`, and its origin must be among the
 * nodes' `origins`.
 */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  const isSecure = location.protocol === 'https:'
  const { endpoints = `${location.hostname}:${location.port || (isSecure ? 443 : 80)}`, tls = isSecure } = options
  return connectOn(platform, { ...options, endpoints, tls })
}
