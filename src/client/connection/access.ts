import { PetrelError } from '../../api/errors.js'

/** How a client gets into a cluster. */
export interface Access {
  token?: string
  tls?: Tls
}

export interface Tls {
  /** The certificates to trust, as PEM, in place of the system's. */
  ca?: string
}

export interface AccessOptions {
  /** The default is PETREL_TOKEN, or what the file named by PETREL_TOKEN_FILE holds. */
  token?: string
  /** True trusts the system's authorities. The default is the file named by PETREL_CA, or true with PETREL_TLS=1. */
  tls?: boolean | { ca?: string | Uint8Array }
}

const TOKEN = /^[\x21-\x7e]{1,256}$/

/** No error repeats a token, since errors get logged. */
export function checkAccess({ token, tls }: AccessOptions): Access {
  const secret = typeof token === 'string' ? token.trim() : token
  if (secret !== undefined && !(typeof secret === 'string' && TOKEN.test(secret))) {
    throw new PetrelError(
      'INVALID',
      'the token or its file is empty, or not the one word that "petrel token create" prints',
    )
  }
  if (!tls) return { token: secret }
  const { ca, ...unknown } = tls === true ? { ca: undefined } : tls
  const pem = ca instanceof Uint8Array ? new TextDecoder().decode(ca) : ca
  if (Object.keys(unknown).length > 0) throw new PetrelError('INVALID', 'tls: expected true, or { ca }')
  if (pem !== undefined && !String(pem).includes('-----BEGIN CERTIFICATE-----')) {
    throw new PetrelError('INVALID', "ca: expected the PEM text of the authority's certificate, such as ca.crt holds")
  }
  return { token: secret, tls: { ca: pem } }
}
