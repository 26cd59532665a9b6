// Shows a state as a coloured label. A state has the same colour on every page.
import type { ComponentChildren } from 'preact'

export type Tone = 'plain' | 'good' | 'busy' | 'waiting' | 'bad' | 'off'

const TONES: Record<Exclude<Tone, 'plain'>, string[]> = {
  good: ['done', 'primary', 'leader', 'active'],
  busy: ['running', 'committing', 'claimed'],
  waiting: [
    'offered',
    'queued',
    'blocked',
    'retrying',
    'recovering',
    'sleeping',
    'listening',
    'repeating',
    'paused',
    'acquiring',
    'undoing',
  ],
  bad: ['failed', 'incident', 'failing', 'given-up'],
  off: ['skipped', 'stopped', 'replaced', 'cancelled', 'undone'],
}

export const toneOf = (state: string): Tone =>
  (Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] as Tone | undefined) ?? 'plain'

export const Badge = ({ tone, children }: { tone: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
)

export const State = ({ of }: { of: string }) => <Badge tone={toneOf(of)}>{of}</Badge>
