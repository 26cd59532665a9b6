// Describes metrics in the form of prom-client's `getMetricsAsJSON`. The library's own classes would not do, since its
// histogram cannot take counts that were made before it was loaded.
import type { Histogram } from '../../service/metrics/histogram.js'

type Labels = Record<string, string | number>

/** One line of a metric. `metricName` replaces the metric's name, as in the `_sum` line of a histogram. */
export interface Sample {
  value: number
  labels: Labels
  metricName?: string
}

/** Describes a metric, or returns undefined if it has no value. */
const metric = (type: string) => (name: string, help: string, value: number | boolean | Sample[] | undefined) => {
  if (value === undefined) return undefined
  const values = Array.isArray(value) ? value : [{ value: Number(value), labels: {} }]
  return { name: `petrel_${name}`, help, type, values, aggregator: 'first' }
}

export const [gauge, counter] = [metric('gauge'), metric('counter')]

export type Metric = ReturnType<typeof gauge>

export function histogram(name: string, help: string, series: [Labels, Histogram][]): Metric {
  const samples = series.flatMap(([labels, { buckets, seconds, count }]): Sample[] => [
    ...buckets.map(({ bound, count }) => ({
      metricName: `petrel_${name}_bucket`,
      labels: { ...labels, le: bound < Infinity ? bound : '+Inf' },
      value: count,
    })),
    { metricName: `petrel_${name}_sum`, labels, value: seconds },
    { metricName: `petrel_${name}_count`, labels, value: count },
  ])
  return metric('histogram')(name, help, samples)
}
