// What a user's test does with `petrel/testing` under Jest and Vitest, in a program that uses `petrel-client`.
const assert = require('node:assert/strict')

module.exports = async function kitScenario({ createTestCluster }, { PetrelError }) {
  const cluster = await createTestCluster()
  const client = await cluster.connect()
  await assert.rejects(client.getSession('none'), PetrelError)
  await client.deployWorkflow(`
    workflow: trial
    tasks:
      wait: { sleep: 3d }
      bill: { after: wait, when: input.paid }`)
  await client.work({ bill: () => ({ billed: true }) })
  const run = await client.startRun('trial', { input: { paid: true } })
  await cluster.advance('3d')
  assert.equal((await run.result()).status, 'done')
  await cluster.close()
}
