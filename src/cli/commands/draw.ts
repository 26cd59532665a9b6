import { writeFile } from 'node:fs/promises'
import { extname } from 'node:path'
import { messageOf } from '../../base/assert.js'
import { diagramOfNet } from '../../petri/diagram.js'
import { diagramOfProtocol } from '../../spec/diagram.js'
import { readModelFile } from '../model-file.js'
import { printError } from '../output.js'
import { parseParams } from '../params.js'
import { renderSvg } from '../svg.js'

export interface DrawFlags {
  out?: string
  param?: string[]
}

const UNUSABLE_INPUT = 2

export async function draw(file: string, { out, param }: DrawFlags): Promise<void> {
  try {
    // This also keeps a slip from overwriting the model.
    if (out !== undefined && !['', '.svg'].includes(extname(out).toLowerCase())) {
      throw new Error(`the picture is SVG, so --out cannot end in ${extname(out)}`)
    }
    const model = await readModelFile(file, parseParams(param))
    if (model.kind === 'group') throw new Error(`${file} declares a group, which has no net to draw`)
    const svg = await renderSvg(model.kind === 'net' ? diagramOfNet(model.net) : diagramOfProtocol(model.protocol))
    if (out === undefined) console.log(svg.trimEnd())
    else await writeFile(out, svg)
  } catch (error) {
    printError(messageOf(error))
    process.exitCode = UNUSABLE_INPUT
  }
}
