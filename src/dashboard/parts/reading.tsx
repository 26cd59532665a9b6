import { type ComponentChildren, createContext } from 'preact'
import { useContext } from 'preact/hooks'
import { messageOf } from '../../base/assert.js'
import { timeOf } from '../format.js'
import type { Freshness } from '../live.js'

const FreshnessContext = createContext<Freshness>({})

/** Wraps what a page shows of a read. While that is not up to date, it says so and removes the colours. */
export function Reading({ of, children }: { of: Freshness; children?: ComponentChildren }) {
  const { error, readAt, isOutdated } = of
  return (
    <FreshnessContext value={{ error, readAt, isOutdated }}>
      {error !== undefined && (
        <p role="alert" class="problem">
          {readAt === undefined ? (
            <strong>This could not be read:</strong>
          ) : (
            <>
              <strong>Out of date.</strong> This was last read on {timeOf(readAt)}, and cannot be read now:
            </>
          )}{' '}
          {messageOf(error)}
        </p>
      )}
      <div class={error !== undefined || isOutdated ? 'reading stale' : 'reading'}>{children}</div>
    </FreshnessContext>
  )
}

/** Stands in for an empty list. It claims that the list is empty only if a current read says so. */
export function Empty({ children }: { children?: ComponentChildren }) {
  const { error, readAt, isOutdated } = useContext(FreshnessContext)
  const isLoading = readAt === undefined || isOutdated
  return <p class="faint">{error !== undefined ? 'This list could not be read.' : isLoading ? 'Loading…' : children}</p>
}
