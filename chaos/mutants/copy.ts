import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import ts from 'typescript'
import type { Summary } from '../sim/summary.js'
import { Child } from '../process/child.js'
import { type Bug, plant } from './bugs.js'

const ROOT = fileURLToPath(new URL('../../..', import.meta.url))

export const faultySource = (bug: Bug): string => plant(bug, readFileSync(join(ROOT, bug.file), 'utf8'))

/** The built project in a temporary folder, where a bug can be planted without touching the checkout. */
export class Copy {
  private readonly folder = mkdtempSync(join(tmpdir(), 'petrel-mutant-'))
  private simulator: Child | undefined

  constructor() {
    for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(this.folder, name), { recursive: true })
    symlinkSync(join(ROOT, 'node_modules'), join(this.folder, 'node_modules'))
  }

  /** Runs `work` while the copy has the bug. Types are not checked, since a bug may well leave code unused. */
  async withBug<T>(bug: Bug, work: () => Promise<T>): Promise<T> {
    const built = join(this.folder, 'dist', bug.file.replace(/\.ts$/, '.js'))
    const correct = readFileSync(built)
    const compilerOptions = { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.ES2022, verbatimModuleSyntax: true }
    const { outputText, diagnostics } = ts.transpileModule(faultySource(bug), {
      compilerOptions,
      reportDiagnostics: true,
    })
    if (diagnostics?.length) throw new Error(`${bug.name} leaves ${bug.file} with a syntax error`)
    writeFileSync(built, outputText)
    return work().finally(() => writeFileSync(built, correct))
  }

  async simulate(seed: number, runs: number): Promise<Summary> {
    const main = join(this.folder, 'dist/chaos/sim/main.js')
    this.simulator = new Child([process.execPath, main, `--seed=${seed}`, `--runs=${runs}`, '--jobs=1', '--json'])
    const { status, stdout, stderr } = await this.simulator.result()
    if (stdout === '') throw new Error(`the simulator ended with ${status} and no result: ${stderr}`)
    return JSON.parse(stdout) as Summary
  }

  remove(): void {
    this.simulator?.process.kill('SIGKILL')
    rmSync(this.folder, { recursive: true, force: true })
  }
}
