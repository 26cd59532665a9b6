// Reads the file that `petrel check` or `petrel draw` is given, and tells its kind from its content.
import type { GroupSettings } from '../api/groups.js'
import { LIMITS } from '../api/limits.js'
import type { Params } from '../api/protocol.js'
import { decodeFile, readFileBytes } from '../base/text-file.js'
import type { ImportedNet } from '../petri/plain-net.js'
import { PnmlError, readPnml } from '../petri/pnml.js'
import type { CompiledProtocol } from '../spec/compile.js'
import { compileDefinition, kindOf, prepareDefinition } from '../spec/definition.js'
import { prepareGroup } from '../spec/group.js'
import { type CheckedWorkflow, readWorkflow } from '../spec/workflow/read.js'
import { readYaml } from '../spec/yaml-file.js'

export type Model =
  | { kind: 'net'; net: ImportedNet }
  | { kind: 'protocol'; protocol: CompiledProtocol; text: string }
  | { kind: 'workflow'; workflow: CheckedWorkflow }
  | { kind: 'group'; settings: GroupSettings }

const MAX_PNML_BYTES = 64 * 1024 * 1024
const HEAD_BYTES = 1024
/** XML starts with `<`, after any byte order mark and blanks. A leading `<<` is a YAML merge key instead. */
const XML_START = /^[\xef\xbb\xbf\xfe\xff\0\s]*<(?!<)/

/** Reads a PNML net, a protocol, a workflow or a group. The message of any error is ready to print. */
export async function readModelFile(file: string, params: Params = {}): Promise<Model> {
  const bytes = await readFileBytes(file, MAX_PNML_BYTES)
  const head = bytes.toString('latin1', 0, HEAD_BYTES)
  if (XML_START.test(head)) {
    if (Object.keys(params).length > 0) throw new Error(`${file}: a PNML net has no params`)
    return { kind: 'net', net: readNet(file, decodeFile(file, bytes, xmlEncoding(head))) }
  }
  if (bytes.length > LIMITS.protocolBytes) {
    throw new Error(`cannot read ${file}: it is not PNML, and a protocol has at most ${LIMITS.protocolBytes} bytes`)
  }
  const text = decodeFile(file, bytes)
  const kind = readYaml(text, file, kindOf) ?? 'protocol'
  if (kind !== 'protocol' && Object.keys(params).length > 0) throw new Error(`${file}: a ${kind} has no params`)
  if (kind === 'group') return { kind, settings: prepareGroup({ text, file }) }
  if (kind === 'workflow') return { kind, workflow: readWorkflow(text, file) }
  return { kind: 'protocol', protocol: compileDefinition(prepareDefinition({ text, file, params })), text }
}

/** An XML file states its own encoding: UTF-16 by its first bytes, and any other in its declaration. */
function xmlEncoding(head: string): string | undefined {
  if (/^(\xff\xfe|<\0)/.test(head)) return 'UTF-16LE'
  if (/^(\xfe\xff|\0<)/.test(head)) return 'UTF-16BE'
  return /^<\?xml[^>]*\sencoding\s*=\s*["'](?!utf-16)([\w.:-]+)/i.exec(head)?.[1]
}

function readNet(file: string, xml: string): ImportedNet {
  try {
    return readPnml(xml)
  } catch (error) {
    if (!(error instanceof PnmlError)) throw error
    throw new Error(`${file}${error.line === undefined ? '' : `:${error.line}`}: ${error.message}`, { cause: error })
  }
}
