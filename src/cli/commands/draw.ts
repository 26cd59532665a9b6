// `petrel draw` renders the net of a model as SVG. It needs no cluster.
import { writeFile } from 'node:fs/promises'
import { extname } from 'node:path'
import type { Command } from 'commander'
import { messageOf } from '../../base/assert.js'
import { type Diagram, diagramOfNet } from '../../petri/diagram.js'
import { diagramOfProtocol } from '../../spec/diagram.js'
import { diagramOfWorkflow } from '../../spec/workflow/diagram.js'
import { type Model, readModelFile } from '../model-file.js'
import { PARAM_OPTION, parseParams } from '../options.js'
import { printError } from '../output.js'
import { renderSvg } from '../svg.js'

interface DrawFlags {
  out?: string
  param?: string[]
}

const UNUSABLE_INPUT = 2

export function defineDraw(command: Command): void {
  command
    .option('--out <file>', 'write the picture to this file instead of stdout')
    .option(...PARAM_OPTION)
    .action(draw)
}

function diagramOf(model: Exclude<Model, { kind: 'group' }>): Diagram {
  if (model.kind === 'net') return diagramOfNet(model.net)
  return model.kind === 'workflow' ? diagramOfWorkflow(model.workflow) : diagramOfProtocol(model.protocol)
}

async function draw(file: string, { out, param }: DrawFlags): Promise<void> {
  try {
    // This check also keeps a mistyped --out from overwriting the model's own file.
    if (out !== undefined && !['', '.svg'].includes(extname(out).toLowerCase())) {
      throw new Error(`the picture is SVG, so --out cannot end in ${extname(out)}`)
    }
    const model = await readModelFile(file, parseParams(param))
    if (model.kind === 'group') throw new Error(`${file} declares a group, which has no net to draw`)
    const svg = await renderSvg(diagramOf(model))
    if (out === undefined) console.log(svg.trimEnd())
    else await writeFile(out, svg)
  } catch (error) {
    printError(messageOf(error))
    process.exitCode = UNUSABLE_INPUT
  }
}
