import { PetrelError } from '../../api/errors.js'

/** The credentials with which a client connects, after `checkAccess` has validated them. */
export interface Access {
  token?: string
  tls?: Tls
}

export interface Tls {
  /** The certificate authorities to trust instead of the system's, as PEM text. */
  ca?: string
}

/** The credentials for a secured cluster. If the cluster refuses them, the error is `FORBIDDEN`. */
export interface AccessOptions {
  /**
   * The secret of an access token. The default is PETREL_TOKEN, or else the content of the file that PETREL_TOKEN_FILE
   * names.
   */
  token?: string
  /**
   * Turns on TLS. `true` trusts the system's certificate authorities, and `{ ca }` trusts only the given PEM
   * certificates. The default is the file that PETREL_CA names, or `true` if PETREL_TLS is 1, and otherwise no TLS.
   */
  tls?: boolean | { ca?: string | Uint8Array }
}

const TOKEN = /^[\x21-\x7e]{1,256}$/

/** Validates the credentials. No error message contains the token, since errors get logged. */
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
  const pem = ArrayBuffer.isView(ca) ? new TextDecoder().decode(ca) : ca
  if (Object.keys(unknown).length > 0) throw new PetrelError('INVALID', 'tls: expected true, or { ca }')
  if (pem !== undefined && !String(pem).includes('-----BEGIN CERTIFICATE-----')) {
    throw new PetrelError('INVALID', "ca: expected the PEM text of the authority's certificate, such as ca.crt holds")
  }
  return { token: secret, tls: { ca: pem } }
}
