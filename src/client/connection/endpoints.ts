// Reads the endpoints that users give. An endpoint is `host:port`, followed by a path if a gateway serves the node there.
import { z } from 'zod'
import { isAddress, isPathPrefix, splitEndpoint } from '../../api/address.js'
import { PetrelError, quote } from '../../api/errors.js'
import { validate } from '../../api/validate.js'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../../api/limits.js'
import type { AccessOptions } from './access.js'

const endpointList = z.union([z.string(), z.array(z.string())], 'expected a list of host:port')
const SCHEME = /^(?:http|ws)(s?):\/\//i

/** The default is PETREL_ENDPOINTS, or else the ports of `petrel up`. */
function listOf(given: unknown): string[] {
  const local = Array.from({ length: DEFAULT_NODE_COUNT }, (_, offset) => `127.0.0.1:${DEFAULT_PORT + offset}`)
  const chosen = validate(endpointList, given ?? (process.env.PETREL_ENDPOINTS || local), 'endpoints')
  return [chosen].flat().flatMap((text) => text.split(/[,\s]+/).filter(Boolean))
}

function checkEndpoint(text: string): string {
  const scheme = SCHEME.exec(text)
  const { address: given, prefix } = splitEndpoint(text.slice(scheme?.[0].length).replace(/\/$/, ''))
  const address = scheme && !/:\d+$/.test(given) ? `${given}:${scheme[1] ? 443 : 80}` : given
  if (isAddress(address) && URL.canParse(`ws://${address}`) && (prefix === '' || isPathPrefix(prefix)))
    return address + prefix
  throw new PetrelError(
    'INVALID',
    `endpoints: ${quote(text)} is not of the form host:port, or https://host/path for a gateway`,
  )
}

export function checkEndpoints(given: unknown): string[] {
  const endpoints = listOf(given).map(checkEndpoint)
  if (endpoints.length === 0) throw new PetrelError('INVALID', 'endpoints: the list is empty')
  return [...new Set(endpoints)]
}

/** Turns TLS on if an endpoint is an `https` URL, so that a token meant for that URL is never sent in the clear. */
export function withTlsFor(endpoints: unknown, access: AccessOptions): AccessOptions {
  return access.tls || !listOf(endpoints).some((text) => SCHEME.exec(text)?.[1]) ? access : { ...access, tls: true }
}
