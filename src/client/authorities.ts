// The certificate authorities that a client trusts. By itself, Node trusts only the list that it was built with.
import { readdirSync, readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import tls from 'node:tls'
import { getOrAdd } from '../base/collections.js'
import type { Tls } from './connection/access.js'

/** Where Debian and Alpine, Red Hat, SUSE, and macOS and the BSDs keep the system's authorities. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
]
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g
/** OpenSSL looks in a folder only for files that are named after the hash of their subject. */
const HASHED_NAME = /^[0-9a-f]{8}\.\d+$/
const MAX_CONTEXTS = 16

let authorities: string[] | undefined
const contexts = new Map<string | undefined, tls.SecureContext>()

/** Skips a file or folder that is missing or unreadable, as OpenSSL does. */
function unlessUnreadable(read: () => string[]): string[] {
  try {
    return read()
  } catch {
    return []
  }
}

const certificatesIn = (file: string): string[] =>
  unlessUnreadable(() => readFileSync(file, 'latin1').match(CERTIFICATE) ?? [])

/** Node 22.15 and later can list the authorities. On earlier versions, this reads the files that OpenSSL would. */
function findAuthorities(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (type: 'default' | 'system') => string[] }
  if (getCACertificates) return [...getCACertificates('default'), ...getCACertificates('system')]
  const { NODE_EXTRA_CA_CERTS, NODE_OPTIONS = '', SSL_CERT_DIR, SSL_CERT_FILE } = process.env
  const excludesBundled = [...process.execArgv, ...NODE_OPTIONS.split(' ')].includes('--use-openssl-ca')
  const inFolders = (SSL_CERT_DIR ?? '/etc/ssl/certs').split(delimiter).flatMap((folder) =>
    unlessUnreadable(() => readdirSync(folder))
      .filter((name) => HASHED_NAME.test(name))
      .map((name) => join(folder, name)),
  )
  const files = [...(SSL_CERT_FILE ? [SSL_CERT_FILE] : SYSTEM_BUNDLES), ...inFolders]
  if (NODE_EXTRA_CA_CERTS) files.push(NODE_EXTRA_CA_CERTS)
  return [...(excludesBundled ? [] : tls.rootCertificates), ...files.flatMap(certificatesIn)]
}

/**
 * Returns what `tls: true` trusts, as PEM: the system's authorities, and the authorities that Node trusts by default.
 */
export function defaultAuthorities(): string[] {
  // The sources overlap and break their lines differently, and each duplicate would be parsed again.
  return (authorities ??= [...new Map(findAuthorities().map((pem) => [pem.replace(/\s/g, ''), pem])).values()])
}

/**
 * Gives the keeper thread the main thread's list, since the keeper thread has neither the program's flags nor its
 * environment.
 */
export function setDefaultAuthorities(list: string[]): void {
  authorities = list
}

/**
 * Returns the options of a TLS connection. Contexts are cached, since parsing the system's authorities takes tens of
 * milliseconds.
 */
export function trustOptions({ ca }: Tls): { ca: string | undefined; secureContext: tls.SecureContext } {
  if (contexts.size >= MAX_CONTEXTS && !contexts.has(ca)) contexts.clear()
  // An HTTPS agent tells its pooled connections apart by `ca`, and not by their context.
  return {
    ca,
    secureContext: getOrAdd(contexts, ca, () => tls.createSecureContext({ ca: ca ?? defaultAuthorities() })),
  }
}
