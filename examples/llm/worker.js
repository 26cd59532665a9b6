// A worker process. It runs jobs for two tenants as fast as the cluster allows, and knows nothing of the other workers.
import { connect, PetrelError } from 'petrel'
import { callModel, MAX_TOKENS } from './api.js'

const JOBS_AT_ONCE = 16
const WEIGHTS = { paid: 4, free: 1 }

const client = await connect({ ttl: '3s' })

function runJob(tenant) {
  const limits = client.all([
    client.semaphore(`tenant-${tenant}`), // Its permits come from a quota.
    client.rate('llm-requests', { limit: 50, per: '1s' }),
    client.rate('llm-tokens', { limit: 20_000, per: '1s', cost: MAX_TOKENS }),
  ])
  return limits.run(
    async (grant) => {
      const reply = await callModel(tenant)
      if (reply.status === 429) await client.rate('llm-requests').pause('1s')
      else grant.charge('llm-tokens', reply.tokens) // The tokens that the call did not use are refunded.
    },
    { fair: { key: tenant, weight: WEIGHTS[tenant] } },
  )
}

async function runJobs(tenant) {
  for (;;) {
    await runJob(tenant).catch((error) => {
      // A long outage can cost a job its lease. The next job gets a new one.
      const isOutage = error instanceof PetrelError && /LEASE_LOST|UNAVAILABLE|OUTCOME_UNKNOWN/.test(error.code)
      if (!isOutage) throw error
    })
  }
}

console.log('ready')
for (const tenant of Object.keys(WEIGHTS)) for (let job = 0; job < JOBS_AT_ONCE; job++) void runJobs(tenant)
