import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parse, stringify } from 'yaml'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { spawnFor } from './real.js'
import { temporaryFolder } from './temporary.js'

/** In the shortened rules, a queue is stuck and a hold is long after this many seconds. */
export const THRESHOLD_SECONDS = 2

/** Starts a Prometheus server that scrapes these nodes. It runs the shipped rules, with shorter times for the work. */
export async function startPrometheus(t, endpoints) {
  const rules = parse(await readFile('cluster/prometheus/alerts.yaml', 'utf8'))
  const workRules = rules.groups.find(({ name }) => name === 'petrel-work').rules
  for (const rule of workRules) {
    rule.for = '1s'
    rule.expr = rule.expr.replace('[1m]', '[3s]').replace(/> \d+ \* 60$/, `> ${THRESHOLD_SECONDS}`)
  }
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '500ms' },
    rule_files: ['alerts.yaml'],
    scrape_configs: [{ job_name: 'petrel', static_configs: [{ targets: endpoints }] }],
  }
  const folder = await temporaryFolder(t)
  await writeFile(join(folder, 'alerts.yaml'), stringify(rules))
  await writeFile(join(folder, 'prometheus.yaml'), stringify(config))
  const address = `127.0.0.1:${await freePorts(1)}`
  const server = spawnFor(t, [
    'prometheus',
    `--config.file=${join(folder, 'prometheus.yaml')}`,
    `--storage.tsdb.path=${join(folder, 'data')}`,
    `--web.listen-address=${address}`,
  ])
  await eventually(() => {
    if (server.process.exitCode !== null) throw new Error(`Prometheus has ended: ${server.stderr}`)
    return server.stderr.includes('Server is ready')
  })

  async function get(path, parameters) {
    const answer = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json()
    if (answer.status !== 'success') throw new Error(`${JSON.stringify(parameters)}: ${answer.error}`)
    return answer.data
  }
  const query = async (expression) =>
    (await get('query', { query: expression })).result.map(({ metric, value }) => ({
      labels: metric,
      value: Number(value[1]),
    }))
  return { get, query, workAlerts: workRules.map(({ alert }) => alert) }
}
