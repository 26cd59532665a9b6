import type { ComponentChildren } from 'preact'
import { counted } from '../format.js'
import { Empty } from './reading.js'

export const MAX_ROWS = 200

interface TableProps<Row> {
  title: string
  rows: Row[]
  /** The content of each column, by its heading. */
  columns: Record<string, (row: Row) => ComponentChildren>
  /** Keeps a row's focus and open forms while others come and go. */
  keyOf?: (row: Row) => string | number
  /** The text for a list that was read and is empty. */
  none: ComponentChildren
  /** Controls that go beside the title. */
  children?: ComponentChildren
}

/** Shows a titled table of at most `MAX_ROWS` rows, and says how many rows were left out. */
export function Table<Row>({ title, rows, columns, keyOf, none, children }: TableProps<Row>) {
  const shown = rows.slice(0, MAX_ROWS)
  const cells = Object.entries(columns)
  return (
    <section class="card">
      <div class="bar">
        <h2>{title}</h2>
        {children}
      </div>
      {rows.length === 0 ? (
        <Empty>{none}</Empty>
      ) : (
        <div class="scroll">
          <table aria-label={title}>
            <thead>
              <tr>
                {Object.keys(columns).map((heading) => (
                  <th scope="col">{heading}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((row, at) => (
                <tr key={keyOf?.(row) ?? at}>
                  {cells.map(([heading, cell]) => {
                    const content = cell(row)
                    // A narrow window has no row of headings, and shows each cell's heading beside the cell.
                    return (
                      <td data-heading={heading}>
                        <div>{typeof content === 'number' ? counted(content) : content}</div>
                      </td>
                    )
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {rows.length > shown.length && <p class="faint">and {counted(rows.length - shown.length)} more</p>}
    </section>
  )
}
