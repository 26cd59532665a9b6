import { during, type Model } from './linearizability.js'
import type { Operation } from './operation.js'
import type { Step } from './search.js'

/**
 * The value of one key. Null stands for every text that is not a prefix of any value read. Such texts are equivalent
 * for the search, since no read can succeed until a put replaces them.
 */
interface Cell {
  text: string | null
}

/** Models a text value that starts empty and supports get, put and append. */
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
      // A write with an unknown outcome is dropped if no read saw its value. Such a write explains nothing, and keeping
      // it could double the search.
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

/** Returns the first of the sorted texts that is not below `text`, by binary search. */
function firstFrom(sorted: string[], text: string): string | undefined {
  let low = 0
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >>> 1
    if ((sorted[middle] ?? '') < text) low = middle + 1
    else high = middle
  }
  return sorted[low]
}
