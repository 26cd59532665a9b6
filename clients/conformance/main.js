// The command line of the conformance suite.
import { Command } from 'commander'
import { EXIT, onOutputClosed } from '#chaos/exit.js'
import { parseOptions } from '#chaos/options.js'
import { DriverError } from './runner/driver.js'
import { ConformanceRun } from './runner/run.js'
import { SCENARIOS } from './scenarios/index.js'

const command = new Command('npm run conformance --')
  .description('Tests a client of Petrel against a real cluster. See docs/conformance.md.')
  .option('--driver <command>', "the shell command that starts the client's driver")
  .option('--only <text...>', 'run only the scenarios whose titles contain one of these texts')
  .option('--list', 'print the titles of the scenarios')
const { driver, only = [''], list } = parseOptions(command)
const unknown = only.find((text) => !SCENARIOS.some(({ title }) => title.includes(text)))
if (unknown !== undefined) command.error(`error: no scenario has "${unknown}" in its title; see --list`)
if (!driver && !list)
  command.error('error: give --driver, as in --driver "node clients/conformance/drivers/javascript.js"')
const scenarios = SCENARIOS.filter(({ title }) => only.some((text) => title.includes(text)))

async function testDriver() {
  const counts = { ok: 0, FAIL: 0, skip: 0 }
  const run = new ConformanceRun()
  try {
    await run.start()
    const stderr = await run.test(driver, scenarios, ({ title, outcome, detail }) => {
      counts[outcome]++
      console.log(`${outcome.padEnd(6)}${title}${detail ? `\n${detail}`.replaceAll('\n', '\n        ') : ''}`)
    })
    if (counts.FAIL > 0 && stderr) console.log(`\nThe driver's stderr:\n${stderr}`)
    console.log(`\n${counts.ok} passed, ${counts.FAIL} failed, ${counts.skip} skipped`)
    return counts.FAIL > 0 ? EXIT.violation : EXIT.pass
  } catch (error) {
    console.error(error instanceof DriverError ? error.message : error)
    return EXIT.undecided
  } finally {
    await run.close()
  }
}

onOutputClosed()
if (list) console.log(scenarios.map(({ title }) => title).join('\n'))
else process.exitCode = await testDriver()
