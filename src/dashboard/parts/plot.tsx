import { figure } from '../format.js'
import { PLOTTED_MS, type Sample } from '../cluster-status.js'

const [WIDTH, HEIGHT] = [600, 110]

/** Rounds up to the next of 1, 2, 5, 10, 20 and so on. */
function ceilingOf(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)))
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10)
}

interface PlotProps {
  title: string
  unit: string
  samples: Sample[]
  of: 'perSecond' | 'commitMs'
  /** Whether the last sample is current. */
  isLive: boolean
}

/** Draws one measurement of the leader's traffic over time. */
export function Plot({ title, unit, samples, of, isLive }: PlotProps) {
  const top = ceilingOf(Math.max(0, ...samples.map((sample) => sample[of] ?? 0)))
  const last = samples.at(-1)
  const path = samples.map((sample, at) => {
    const value = sample[of]
    if (value === null) return ''
    const x = WIDTH * (1 - ((last?.at ?? 0) - sample.at) / PLOTTED_MS)
    // `h0` is a stroke of no length, which draws a sample without neighbours as a dot.
    return `${samples[at - 1]?.[of] == null ? 'M' : 'L'}${x},${HEIGHT * (1 - value / top)}h0`
  })
  const latest = isLive ? (last?.[of] ?? null) : null
  return (
    <section class="card plot">
      <div class="bar">
        <h2>{title}</h2>
        <span>
          <strong>{latest === null ? '–' : figure(latest)}</strong> <span class="faint">{unit}</span>
        </span>
      </div>
      <span class="faint">{figure(top)}</span>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title} in the last two minutes`}
      >
        <path class="grid" d={`M0,0H${WIDTH}M0,${HEIGHT / 2}H${WIDTH}M0,${HEIGHT}H${WIDTH}`} />
        <path class="line" d={path.join('')} />
      </svg>
      <div class="bar faint">
        <span>{isLive ? '2 minutes ago' : '2 minutes before'}</span>
        <span>{isLive ? 'now' : 'the last read'}</span>
      </div>
    </section>
  )
}
