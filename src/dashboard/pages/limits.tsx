import { USAGE_ROWS } from '../../api/usage.js'
import { counted } from '../format.js'
import { SCAN, useLive } from '../live.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { useSearch } from '../parts/search.js'
import { Table } from '../parts/table.js'
import { useParam } from '../route.js'
import { USAGE_COLUMNS } from '../sessions/usage.js'

/** Shows the locks, semaphores, rates and other sessions that are in use, with the most stuck first. */
export function LimitsPage() {
  const pager = usePager('from', Number)
  const { search, field } = useSearch('Find a limit', pager.reset)
  const [chosen, choose] = useParam('order')
  const order = chosen === 'hold' ? chosen : 'stuck'
  const from = pager.cursor ?? 0
  // The ranking changes all the time and has no cursor, so each page is cut from a list that begins at the top.
  const limit = Math.min(USAGE_ROWS.most, from + PAGE_SIZE + 1)
  const live = useLive(
    async (client) => ({ from, rows: (await client.listLimits({ search, order, limit })).slice(from) }),
    [search, order, from],
    SCAN,
  )
  const { rows = [], from: first = 0 } = live.value ?? {}
  return (
    <>
      <h1>Limits</h1>
      <Reading of={live}>
        <Table
          title="Limits in use"
          rows={rows.slice(0, PAGE_SIZE)}
          keyOf={({ name }) => name}
          none={
            from > 0 ? 'This page has no limits.' : search ? 'Nothing in use matches the search.' : 'Nothing is in use.'
          }
          columns={USAGE_COLUMNS}
        >
          {field}
          <select
            aria-label="Order"
            value={order}
            onChange={(event) => {
              choose(event.currentTarget.value)
              pager.reset()
            }}
          >
            <option value="stuck">Longest stall first</option>
            <option value="hold">Longest hold first</option>
          </select>
          {pager.buttons(rows, () => first + PAGE_SIZE)}
        </Table>
        {first + rows.length === USAGE_ROWS.most && (
          <p class="faint">The list ends after {counted(USAGE_ROWS.most)} limits. Search to find others.</p>
        )}
      </Reading>
    </>
  )
}
