// A small certificate authority, for clusters that have no other.
import 'reflect-metadata'
import { createPrivateKey, KeyObject, type webcrypto } from 'node:crypto'
import { isIP } from 'node:net'
import * as x509 from '@peculiar/x509'
import type { KeyPair } from '../node/tls.js'

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' }
const DAY_MS = 86_400_000
/** How many days certificates last. Some systems refuse a server certificate that lasts longer than 825 days. */
const DAYS = { authority: 3650, node: 825 }

/** A certificate's validity begins a day early, for the sake of hosts whose clocks are behind. */
const validity = (days: number) => ({
  notBefore: new Date(Date.now() - DAY_MS),
  notAfter: new Date(Date.now() + (days - 1) * DAY_MS),
})

const newKeys = (): Promise<webcrypto.CryptoKeyPair> => crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify'])

function toPem(certificate: x509.X509Certificate, key: webcrypto.CryptoKey): KeyPair {
  const pem = KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString()
  return { cert: `${certificate.toString('pem').trim()}\n`, key: pem }
}

export async function createAuthority(cluster: string): Promise<KeyPair> {
  const keys = await newKeys()
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [`Petrel ${cluster}`] }],
    keys,
    signingAlgorithm: ALGORITHM,
    ...validity(DAYS.authority),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  })
  return toPem(certificate, keys.privateKey)
}

export async function issueCertificate(authority: KeyPair, name: string, hosts: string[]): Promise<KeyPair> {
  const keys = await newKeys()
  const issuer = new x509.X509Certificate(authority.cert)
  const secret = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' })
  const names = [...new Set(hosts)].map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }))
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [{ CN: [name] }],
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await crypto.subtle.importKey('pkcs8', secret, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    ...validity(DAYS.node),
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(names),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  })
  return toPem(certificate, keys.privateKey)
}
