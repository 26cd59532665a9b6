import { readFileSync } from 'node:fs'
import { availableParallelism, cpus, totalmem } from 'node:os'

export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
export const sum = (values) => values.reduce((total, value) => total + value, 0)

export const percentile = (values, rank) => Float64Array.from(values).sort()[Math.floor((values.length * rank) / 100)]
export const median = (values) => percentile(values, 50)
export const rounded = (value) => Number(value.toPrecision(3)).toLocaleString('en-US')
export const spread = (values) =>
  values.length === 1
    ? rounded(values[0])
    : `${rounded(median(values))} (${rounded(Math.min(...values))} to ${rounded(Math.max(...values))})`

export function hardware() {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`
  return `${availableParallelism()} cores (${cpus()[0].model}), ${memory}, Node ${process.version}`
}

/** Prints a table in Markdown, so that it can go into the docs as it is. */
export function printTable([head, ...rows]) {
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((row) => row[column].length)))
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`
  console.log(['', line(head), line(widths.map((width) => '-'.repeat(width))), ...rows.map(line)].join('\n'))
}

/** Returns the processor time of all the process's threads. Linux counts it in hundredths of a second. */
export function cpuSecondsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ')
  return (Number(fields[11]) + Number(fields[12])) / 100
}

/** `VmRSS` is what is resident now, and `VmHWM` the most that ever was. */
export function megabytesOf(pid, field = 'VmRSS') {
  const kibibytes = new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]
  return (kibibytes * 1024) / 1e6
}
