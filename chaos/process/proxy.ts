import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net'
import { parseAddress } from '../../src/api/address.js'

const MAX_QUEUED_CHUNKS = 64

export type Direction = [from: string, to: string]

/**
 * `silence` holds bytes back until the impairment ends, as TCP does over a dead link. `reset` closes open connections
 * and refuses new ones.
 */
export type Impairment = 'silence' | 'reset' | { delayMs: number }

/** A set of TCP proxies on loopback between named processes. Traffic can be impaired separately in each direction. */
export class ProxyNetwork {
  /** Counts the traffic that impairments have affected, as evidence that the faults had an effect. */
  readonly counts = { chunksSilenced: 0, chunksDelayed: 0, connectionsReset: 0 }
  private readonly rules = new Set<{ directions: Direction[]; impairment: Impairment }>()
  private readonly servers: Server[] = []
  private readonly flows = new Set<Flow>()

  /** Returns the address that `from` must dial to reach `to`, which listens at `target`. */
  route(from: string, to: string, target: string): Promise<string> {
    return this.routeAnew(from, () => ({ to, target }))
  }

  /** Works like `route`, but calls `destination` for each new connection to learn where it should go. */
  async routeAnew(from: string, destination: () => { to: string; target: string }): Promise<string> {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
      const { to, target } = destination()
      const far = connect({ ...parseAddress(target), noDelay: true, allowHalfOpen: true })
      this.carry(near, far, [from, to])
      this.carry(far, near, [to, from])
    })
    this.servers.push(server)
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return `127.0.0.1:${(server.address() as AddressInfo).port}`
  }

  /** Impairs the given directions until the returned function is called. Overlapping impairments all apply. */
  impair(directions: Direction[], impairment: Impairment): () => void {
    const rule = { directions, impairment }
    const refresh = (): void => this.flows.forEach((flow) => flow.advance())
    this.rules.add(rule)
    refresh()
    return () => {
      this.rules.delete(rule)
      refresh()
    }
  }

  close(): void {
    for (const server of this.servers) server.close()
    for (const flow of this.flows) flow.destroy()
  }

  private carry(source: Socket, sink: Socket, [from, to]: Direction): void {
    const impairments = (): Impairment[] =>
      [...this.rules]
        .filter(({ directions }) => directions.some(([a, b]) => a === from && b === to))
        .map(({ impairment }) => impairment)
    const flow = new Flow(source, sink, impairments, this.counts)
    this.flows.add(flow)
    sink.on('close', () => this.flows.delete(flow))
    flow.advance()
  }
}

/**
 * Carries one direction of one connection. The end of the stream is queued like data, so a silent link also hides the
 * death of the sender.
 */
class Flow {
  private readonly queue: { chunk: Buffer | 'end'; due: number }[] = []
  private timer: NodeJS.Timeout | undefined

  constructor(
    private readonly source: Socket,
    private readonly sink: Socket,
    private readonly impairments: () => Impairment[],
    private readonly counts: ProxyNetwork['counts'],
  ) {
    source.on('data', (chunk) => this.accept(chunk))
    source.on('end', () => this.accept('end'))
    source.on('close', () => this.accept('end'))
    // Errors need no handling, because a close event follows each one.
    source.on('error', () => undefined)
    sink.on('drain', () => this.advance())
  }

  advance(): void {
    const { queue, source, sink } = this
    const impairments = this.impairments()
    clearTimeout(this.timer)
    if (impairments.includes('reset') && !sink.destroyed) {
      this.counts.connectionsReset++
      return this.destroy()
    }
    while (queue[0] && !impairments.includes('silence') && !sink.writableNeedDrain) {
      const { chunk, due } = queue[0]
      if (due > performance.now()) {
        this.timer = setTimeout(() => this.advance(), due - performance.now())
        break
      }
      queue.shift()
      if (chunk === 'end') sink.destroySoon()
      else if (sink.writable) sink.write(chunk)
    }
    if (queue.length >= MAX_QUEUED_CHUNKS) source.pause()
    else source.resume()
  }

  destroy(): void {
    clearTimeout(this.timer)
    this.queue.length = 0
    for (const socket of [this.source, this.sink]) {
      if (socket.readyState === 'open') socket.resetAndDestroy()
      else socket.destroy()
    }
  }

  private accept(chunk: Buffer | 'end'): void {
    const impairments = this.impairments()
    const delayMs = impairments.reduce((sum, one) => sum + (typeof one === 'string' ? 0 : one.delayMs), 0)
    if (chunk !== 'end' && impairments.includes('silence')) this.counts.chunksSilenced++
    if (chunk !== 'end' && delayMs > 0) this.counts.chunksDelayed++
    this.queue.push({ chunk, due: performance.now() + delayMs })
    this.advance()
  }
}
