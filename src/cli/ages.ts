// Writes the ages of waits and grants for people.
import { describeSpan } from '../base/span.js'

/** Returns how long ago an ISO time was, by this host's clock. A node of the first release leaves the time out. */
export const ageOf = (since: string | null | undefined): string | null =>
  since == null ? null : describeSpan(Date.now() - Date.parse(since))
