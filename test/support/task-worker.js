// A worker with a journal. It prints a line for each step, and sends itself the signal that a run's input names there.
import { appendFileSync, writeSync } from 'node:fs'
import { once } from 'node:events'
import { connect } from 'petrel'

const [journal, store] = process.argv.slice(2)
const print = (line) => writeSync(1, `${line}\n`)

async function reach(step, { input, attempt }) {
  const isFirst = process.env.PETREL_INSTANCE === 'first'
  if (store && !step.startsWith('before')) appendFileSync(store, `${step} ${attempt}\n`)
  const resumed = isFirst && input.pause === step && once(process, 'SIGUSR2')
  print(`${step} ${attempt}`)
  if (isFirst && input.kill === step) process.kill(process.pid, 'SIGKILL')
  await resumed
  return { attempt, recovery: process.env.PETREL_RECOVERY }
}

const twice = (step) => (context) => reach(`before ${step}`, context).then(() => reach(step, context))
const client = await connect({ ttl: '2s' })
await client.work(
  {
    plain: (context) => reach('plain', context),
    booked: { prepare: twice('prepare'), commit: twice('commit'), rollback: twice('rollback') },
  },
  { journal, workflow: process.env.WORKFLOW, onError: ({ message }) => print(message) },
)
print(`working ${process.pid}`)
