// The automatic steps of a visit. The watchdog starts it when they wait, and again when it dies.
import { connect, NonRetryableError } from 'petrel'

const [registryUrl, journal] = process.argv.slice(2)
const isRecovering = process.env.PETREL_RECOVERY === '1'

async function registry(call, body) {
  const response = await fetch(`${registryUrl}/${call}`, { method: 'POST', body: JSON.stringify(body) })
  if (!response.ok) throw new Error(`the registry refused to ${call}: ${await response.text()}`)
  return response.json()
}

const transactionOf = ({ key, attempt }) => `${key}/${attempt}`

const handlers = {
  async fetch_record({ input, output }) {
    if (input.archived) throw new NonRetryableError('the registry has no record this old')
    return { doses: await registry('doses', { patient: output.admit.name }) }
  },
  fetch_from_archive: () => ({ doses: [], archived: true }),
  check_coverage: () => ({ covered: true }),
  record_dose: {
    async prepare(context) {
      const { admit, vaccinate, fetch_record: record } = context.output
      await registry('prepare', { transaction: transactionOf(context), patient: admit.name, lot: vaccinate.lot })
      // The worst moment: the registry has prepared, and the cluster does not know.
      if (context.input.crash && context.attempt === 1) process.kill(process.pid, 'SIGKILL')
      context.data.patient.set({ name: admit.name, doses: [...record.doses, vaccinate.lot] })
      return { lot: vaccinate.lot }
    },
    commit: (context) => registry('commit', { transaction: transactionOf(context) }),
    rollback: (context) => registry('rollback', { transaction: transactionOf(context) }),
  },
  discharge: ({ output }) => ({ vaccinated: 'record_dose' in output }),
}

const client = await connect()
await client.work(handlers, { journal, name: isRecovering ? 'restarted worker' : 'worker', onError: () => undefined })
