// Uses both optional peers, and prints what came of each.
import { connect } from 'petrel-client'

async function main(name) {
  const spans = []
  const span = { end() {}, setAttribute() {}, setAttributes() {}, spanContext: () => ({}) }
  // This is how an SDK makes itself known to every copy of the OpenTelemetry API.
  const trace = { getTracer: () => ({ startSpan: (spanName) => spans.push(spanName) && span }) }
  globalThis[Symbol.for('opentelemetry.js.api.1')] = { version: '1.99.0', trace }
  const client = await connect()
  await client.lock(name).run(() => undefined)
  console.log(`spans: ${spans.join()}`)
  try {
    await client.work({ only: () => undefined }, { journal: `journal-${name}` })
    console.log('journal: open')
  } catch (error) {
    console.log(`${error.code}: ${error.message}`)
  }
  await client.close()
}

void main(process.argv[2])
