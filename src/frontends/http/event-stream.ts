// Server-sent events: the format that all streams share, and the stream of a session's events.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { checkCovered, coversSession } from '../../api/admin.js'
import { PetrelError, toFailure } from '../../api/errors.js'
import type { WatchMessage } from '../../api/frames.js'
import type { PictureMode } from '../../service/reading/pictures.js'
import type { SessionWatcher } from '../../service/session-watches.js'
import type { RequestContext } from './request-context.js'
import type { Route } from './route.js'

/** A stream is ended when its reader has left this much unread, on top of the size of the session's picture. */
const MAX_UNREAD_BYTES = 1024 * 1024
export const HEARTBEAT_MS = 5000
const RECONNECT_MS = 1000
const MEDIA_TYPE = 'text/event-stream'

export const formatEvent = (type: string, data: unknown, id?: number): string =>
  `${id === undefined ? '' : `id: ${id}\n`}event: ${type}\ndata: ${JSON.stringify(data)}\n\n`

export function openStream(response: ServerResponse): void {
  response.writeHead(200, { 'content-type': MEDIA_TYPE, 'x-accel-buffering': 'no' })
}

/** Whether a browser's EventSource made the request. Other clients accept any media type, or JSON as well. */
export const isEventSource = (route: Route | undefined, { headers }: IncomingMessage): boolean =>
  typeof route?.answer === 'object' && route.answer.writes === MEDIA_TYPE && headers.accept === MEDIA_TYPE

/**
 * Reports a temporary failure as a stream with one `error` event. By the HTML standard an EventSource reconnects when a
 * stream ends, but gives up for good on any status other than 200.
 */
export function askToReconnect(response: ServerResponse, error: PetrelError): void {
  openStream(response)
  response.end(`retry: ${RECONNECT_MS}\n\n${formatEvent('error', { error: toFailure(error) })}`)
}

/** Writes a session watch as server-sent events. The id of each event is the index of its log entry. */
class EventStream implements SessionWatcher {
  /** This is set once the stream has missed an event. The stream then sends the error and nothing else. */
  failure: PetrelError | undefined
  onFailure: (() => void) | undefined
  private allowance = MAX_UNREAD_BYTES

  constructor(private readonly response: ServerResponse) {}

  send(message: WatchMessage): void {
    if (this.failure) return
    if (this.response.writableLength > this.allowance) {
      return this.fail(new PetrelError('LIMIT', 'the reader fell behind; watch again for a new picture'))
    }
    if (message.type === 'events') {
      return void this.response.write(
        message.events.map((event) => formatEvent(event.type, event, message.index)).join(''),
      )
    }
    const text = formatEvent('picture', message.picture, message.index)
    this.allowance = MAX_UNREAD_BYTES + Buffer.byteLength(text)
    this.response.write(text)
  }

  fail(error: PetrelError): void {
    this.failure ??= error
    this.onFailure?.()
  }
}

/** Sends a picture of the session and then its events, until the reader goes or an `error` event ends the stream. */
export async function streamSession(
  context: RequestContext,
  session: string,
  since: number,
  mode: PictureMode,
  response: ServerResponse,
) {
  const { service, replica } = context.node
  checkCovered(context.caller.scope, session, coversSession)
  await context.readBarrier()
  // After the read barrier this node has every committed entry, so no node can have sent a higher id.
  if (since > replica.applied) throw new PetrelError('INVALID', 'the Last-Event-ID is not from this cluster')
  openStream(response)
  const stream = new EventStream(response)
  try {
    service.subscriptions.sessions.add(stream, session, since, mode)
    for (;;) {
      await context.wait(HEARTBEAT_MS, (done) => void (stream.onFailure = done))
      // The heartbeat needs a majority, or a node that is cut off would look like a session in which nothing happens.
      if (!stream.failure) await context.readBarrier()
      if (stream.failure) throw stream.failure
      response.write(': current\n\n')
    }
  } catch (error) {
    response.end(formatEvent('error', { error: toFailure(error) }))
  } finally {
    service.subscriptions.sessions.removeAll(stream)
  }
}
