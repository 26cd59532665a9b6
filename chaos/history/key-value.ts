import { during, type Model } from './linearizability.js'
import type { Operation } from './operation.js'
import type { Step } from './search.js'

/** Null stands for every text that no read begins with. They are all alike, since only a put can follow them. */
interface Cell {
  text: string | null
}

/** Text that starts empty, with get, put and append. */
export const keyValueModel: Model<Cell> = {
  initial: { text: '' },
  steps(operations) {
    const gets = operations.filter(({ f, status }) => f === 'get' && status === 'ok')
    const texts = [...new Set(gets.map(({ output }) => String(output.value)))].sort()
    const cellOf = (text: string): Cell => ({ text: firstFrom(texts, text)?.startsWith(text) ? text : null })

    const writes = operations.flatMap((operation): Step<Cell>[] => {
      const { f, status } = operation
      const value = String(operation.input.value)
      if (f === 'get' || status === 'fail') return []
      // A write in doubt that nobody saw explains nothing, and each one that is kept may double the search.
      if (status === 'unknown' && !texts.some((text) => text.includes(value))) return []
      const write = during<Cell>(operation, (cell) => {
        if (f === 'put') return cellOf(value)
        return cell.text === null ? cell : cellOf(cell.text + value)
      })
      return [status === 'ok' ? write : { ...write, return: Infinity }]
    })
    return [...gets.map(read), ...writes]
  },
}

function read(operation: Operation): Step<Cell> {
  const { value } = operation.output
  const reason = 'the writes before it cannot have left the text that it read'
  return { ...during<Cell>(operation, (cell) => (cell.text === value ? cell : reason)), observes: true }
}

/** The first of the sorted texts that is not below `text`. */
function firstFrom(sorted: string[], text: string): string | undefined {
  let low = 0
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >>> 1
    if ((sorted[middle] ?? '') < text) low = middle + 1
    else high = middle
  }
  return sorted[low]
}
