import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import ts from 'typescript'
import { Reaper } from '../process/reaper.js'
import type { Summary } from '../sim/summary.js'
import { type Mutant, applyMutant } from './bugs.js'

const ROOT = fileURLToPath(new URL('../../..', import.meta.url))

export const faultySource = (mutant: Mutant): string =>
  applyMutant(mutant, readFileSync(join(ROOT, mutant.file), 'utf8'))

/** A copy of the built project in a temporary folder, so that a mutant can be applied without touching the checkout. */
export class MutantBuild {
  private readonly reaper = new Reaper()
  readonly folder = this.reaper.folder

  constructor() {
    for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(this.folder, name), { recursive: true })
    symlinkSync(join(ROOT, 'node_modules'), join(this.folder, 'node_modules'))
  }

  /**
   * Runs `work` while the mutant is applied to the copy. Types are not checked, since a mutant may leave code unused.
   */
  async withMutant<T>(mutant: Mutant, work: () => Promise<T>): Promise<T> {
    const built = join(this.folder, 'dist', mutant.file.replace(/\.ts$/, '.js'))
    const correct = readFileSync(built)
    const compilerOptions = { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.ES2022, verbatimModuleSyntax: true }
    const { outputText, diagnostics } = ts.transpileModule(faultySource(mutant), {
      compilerOptions,
      reportDiagnostics: true,
    })
    if (diagnostics?.length) throw new Error(`${mutant.name} leaves ${mutant.file} with a syntax error`)
    writeFileSync(built, outputText)
    return work().finally(() => writeFileSync(built, correct))
  }

  async simulate(seed: number, runs: number): Promise<Summary> {
    const main = join(this.folder, 'dist/chaos/sim/main.js')
    const command = [process.execPath, main, `--seed=${seed}`, `--runs=${runs}`, '--jobs=1', '--json']
    const { status, stdout, stderr } = await this.reaper.spawn(command, {}).result()
    if (stdout === '') throw new Error(`the simulator ended with ${status} and no result: ${stderr}`)
    return JSON.parse(stdout) as Summary
  }

  remove(): Promise<void> {
    return this.reaper.close()
  }
}
