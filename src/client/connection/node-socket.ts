import { type ErrorCode, printable } from '../../api/errors.js'
import type { ClientMessage, ClusterNotice, ServerMessage } from '../../api/frames.js'
import { CLIENT_PROTOCOL_VERSION } from '../../api/limits.js'
import type { Access } from './access.js'
import type { Dial, Socket, SocketEvents } from './dial.js'

export interface NodeSocketEvents {
  message(message: ServerMessage): void
  /** The connection has ended. A `code` means that the node refused it. */
  closed(reason: string, code?: ErrorCode): void
}

/** One connection to one node. It sends the `hello` when it opens, and decodes frames into messages. */
export class NodeSocket {
  /** The node's latest view of the cluster, or undefined until the node has answered the `hello`. */
  notice: ClusterNotice | undefined
  private readonly socket: Socket
  private open = true

  constructor(
    readonly endpoint: string,
    { dial, access: { token, tls } }: { dial: Dial; access: Access },
    who: { client: string; standby?: boolean },
    private readonly events: NodeSocketEvents,
  ) {
    const handlers: SocketEvents = {
      opened: () => this.send({ type: 'hello', version: CLIENT_PROTOCOL_VERSION, ...who, token }),
      frame: (text) => this.onFrame(text),
      closed: (reason) => this.fail(reason),
    }
    this.socket = dial(endpoint, handlers, tls)
  }

  get resolving(): boolean {
    return this.socket.resolving === true
  }

  send(message: ClientMessage): void {
    this.sendEncoded(JSON.stringify(message))
  }

  sendEncoded(message: string): void {
    this.socket.send(`[${message}]`)
  }

  close(): void {
    this.open = false
    this.socket.close()
  }

  fail(reason: string, code?: ErrorCode): void {
    if (!this.open) return
    this.close()
    this.events.closed(printable(reason), code)
  }

  private onFrame(text: string): void {
    let messages: ServerMessage[]
    try {
      messages = (JSON.parse(text) as ServerMessage[]).filter((message) => 'type' in message)
    } catch {
      return this.fail('it is not a Petrel node')
    }
    for (const message of messages) {
      if (!this.open) return
      if (message.type === 'error') return this.fail(message.error.message, message.error.code)
      if (message.type === 'cluster') this.notice = message
      if (this.notice) this.events.message(message)
    }
  }
}
