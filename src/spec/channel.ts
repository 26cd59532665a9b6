// Checks the channels that a protocol declares.
import { qualitiesOf } from '../api/channels.js'
import type { ChannelDefinition } from '../api/protocol.js'
import type { Qualities } from '../api/views/messaging.js'
import { checkNames, type DeclaredNames } from './declared-names.js'
import { type Path, DefinitionError } from './definition-error.js'

const MAX_JITTER_MS = 60_000

/**
 * Each impossible combination has the key that its error points to, a test for it, and the reason that the user is
 * given.
 */
const IMPOSSIBLE: [keyof ChannelDefinition, (qualities: Qualities) => boolean, string][] = [
  ['order', (q) => !q.reliable && q.order === 'total', 'total order comes from the log, so it needs reliable: true'],
  ['retain', (q) => !q.reliable && q.retain > 0, 'best-effort messages are never stored, so it needs reliable: true'],
  [
    'slow',
    (q) => !q.reliable && q.slow === 'evict',
    'best effort drops the oldest message, so evict needs reliable: true',
  ],
  [
    'retain',
    (q) => q.deliver === 'one' && q.retain > 0,
    'a late joiner would get what another has had, so it needs deliver: all',
  ],
  [
    'slow',
    (q) => q.deliver === 'one' && q.slow === 'evict',
    'the receivers share one window, so evict needs deliver: all',
  ],
  ['retain', (q) => q.retain > q.window, 'a late joiner would begin past its window, so it may be at most the window'],
  ['jitter', (q) => q.jitterMs > MAX_JITTER_MS, 'it may be at most 1m'],
]

export function checkQualities(channel: ChannelDefinition, path: Path): void {
  const qualities = qualitiesOf(channel)
  for (const [key, applies, reason] of IMPOSSIBLE)
    if (applies(qualities)) throw new DefinitionError([...path, key], reason)
}

export function checkChannel(channel: ChannelDefinition, scope: DeclaredNames, path: Path): void {
  checkNames(scope, 'count', channel.send, [...path, 'send'])
  checkNames(scope, 'count', channel.receive, [...path, 'receive'])
  checkNames(scope, 'running', channel.during, [...path, 'during'])
  checkQualities(channel, path)
}
