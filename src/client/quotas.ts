// Checks the arguments of the library's calls for quotas.
import { type OperationOf, validateOperation } from '../api/operations.js'
import { type Quota, QUOTA_KEYS } from '../api/quotas.js'
import { periodSchema } from '../api/rates.js'
import { validate } from '../api/validate.js'
import { type Duration, toPeriodMs } from '../base/duration.js'
import { checkOptions } from './arguments.js'

/** The settings of `client.setQuota`. Give `maxWaiters`, the params of the recipe that the pattern names, or both. */
export interface QuotaOptions extends Omit<Quota, 'per'> {
  /** The length of a rate's window, from 1 ms to 366 days. */
  per?: Duration
}

export function setQuotaOperation(pattern: string, options: QuotaOptions): OperationOf<'set-quota'> {
  checkOptions(options, QUOTA_KEYS, 'setQuota')
  const per = options.per === undefined ? undefined : toPeriodMs(validate(periodSchema, options.per, 'per'))
  return validateOperation({ type: 'set-quota', pattern, quota: { ...options, per } }, 'setQuota')
}
