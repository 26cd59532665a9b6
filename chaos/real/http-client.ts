import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Failure } from '../../src/api/errors.js'
import { assertDefined } from '../../src/base/assert.js'
import { PetrelError } from '../../src/client/index.js'

const ATTEMPT_MS = 1000
/** Retries go on for longer than most faults last, so that most calls end with a definite result. */
const RETRY_FOR_MS = 4000
const RETRY_AFTER_MS = 20
/** Faults lose few responses, so this share of responses is discarded on purpose and the call is repeated. */
const DISCARDED_SHARE = 0.15

/** The body of a response, and whether the node marked it as the replay of an earlier response. */
export type Answer<T> = T & { replayed: boolean }

/** Calls the HTTP API as a program without the library should: it retries on any node with the same idempotency key. */
export class HttpClient {
  constructor(
    private readonly endpoints: string[],
    private readonly random: () => number,
  ) {}

  /** Throws the cluster's error, or OUTCOME_UNKNOWN if no attempt got a definite response. */
  async call<T>(method: string, path: string, body?: object, secret?: string): Promise<Answer<T>> {
    const headers = {
      ...(method !== 'GET' && { 'idempotency-key': randomUUID() }),
      ...(secret && { 'petrel-secret': secret }),
    }
    const request = { method, headers, body: body && JSON.stringify(body) }
    for (const end = performance.now() + RETRY_FOR_MS; performance.now() < end; await sleep(RETRY_AFTER_MS)) {
      const attempt = await this.attempt(path, request)
      if (!attempt || attempt.response.status === 503 || this.random() < DISCARDED_SHARE) continue
      const { response, text } = attempt
      if (!response.ok) throw PetrelError.from((JSON.parse(text) as { error: Failure }).error)
      return { ...(JSON.parse(text) as T), replayed: response.headers.has('idempotent-replayed') }
    }
    throw new PetrelError('OUTCOME_UNKNOWN', `no node answered within ${RETRY_FOR_MS} ms`)
  }

  /** Sends the request to a random node. Resolves to undefined if the connection failed or the response was late. */
  private async attempt(path: string, request: RequestInit): Promise<{ response: Response; text: string } | undefined> {
    const endpoint = assertDefined(this.endpoints[Math.floor(this.random() * this.endpoints.length)], 'an endpoint')
    try {
      const response = await fetch(`http://${endpoint}${path}`, { ...request, signal: AbortSignal.timeout(ATTEMPT_MS) })
      return { response, text: await response.text() }
    } catch {
      return undefined
    }
  }
}
