import { BlockList, isIP } from 'node:net'
import { quote } from '../api/errors.js'
import { type Path, DefinitionError } from './definition-error.js'

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4')

/** Compiles CIDR ranges, or single addresses, to a membership test. */
export function compileRanges(ranges: string[], path: Path): (address: string) => boolean {
  const list = new BlockList()
  for (const range of ranges) {
    const [, network = '', prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(range) ?? []
    const width = isIP(network) === 6 ? 128 : 32
    const bits = Number(prefix ?? width)
    if (!isIP(network) || bits > width)
      throw new DefinitionError(path, `${quote(range)} is not a range such as 10.0.0.0/8`)
    list.addSubnet(network, bits, familyOf(network))
  }
  return (address) => list.check(address, familyOf(address))
}
