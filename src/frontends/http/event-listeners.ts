import { getOrAdd } from '../../base/collections.js'
import type { ClientEvent } from '../../machine/machine.js'

/** A listener is called without an event when events may have been missed, so that it checks or sends again. */
export type Listener = (event?: ClientEvent['event']) => void

/** What an event is about: the tag of a call or of a renewal, or the number of a request. */
type Topic = string | number

function topicOf(event: ClientEvent['event']): Topic | undefined {
  if ('tag' in event) return String(event.tag)
  if ('request' in event) return event.request
  return 'recall' in event ? event.recall.seq : undefined
}

/** Passes each event of the state machine to the open HTTP requests that are waiting for it. */
export class EventListeners {
  private readonly byClient = new Map<string, Map<Topic, Set<Listener>>>()

  /**
   * Adds a listener, and returns the function that removes it. The listener also gets the client's events that have no
   * topic, such as the end of its lease.
   */
  add(client: string, topic: Topic, listener: Listener): () => void {
    const topics = getOrAdd(this.byClient, client, () => new Map<Topic, Set<Listener>>())
    const listeners = getOrAdd(topics, topic, () => new Set<Listener>()).add(listener)
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return
      topics.delete(topic)
      if (topics.size === 0) this.byClient.delete(client)
    }
  }

  dispatch(client: string, event: ClientEvent['event']): void {
    const topics = this.byClient.get(client)
    if (!topics) return
    const topic = topicOf(event)
    for (const listeners of topic === undefined ? topics.values() : [topics.get(topic) ?? []]) {
      for (const listener of listeners) listener(event)
    }
  }

  /** Tells every listener that it may have missed events. */
  resync(): void {
    const all = [...this.byClient.values()].flatMap((topics) => [...topics.values()].flatMap((some) => [...some]))
    for (const listener of all) listener()
  }
}
