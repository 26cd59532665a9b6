// Stores a message body that is too large for one operation.
import { PetrelError } from '../../api/errors.js'
import { type Body, type EncodedBody, splitText } from '../../api/messaging.js'
import type { Lease } from '../lease/lease.js'
import { NeverSent } from '../lease/pipeline.js'

export const inlineBody = ({ text, bytes }: EncodedBody): Body => ({ text, bytes: bytes || undefined })

/**
 * Stores a body part by part. Each part waits for the one before, so that the lease's other calls can pass between
 * them.
 */
export async function upload(lease: Lease, { text, bytes }: EncodedBody, partLength: number): Promise<Body> {
  const body: Body = inlineBody({ text: '', bytes })
  try {
    for (const [index, part] of splitText(text, partLength).entries()) {
      const reply = await lease.call({ type: 'part', upload: body.upload, index, text: part })
      body.upload = reply.id
    }
    return body
  } catch (error) {
    dropUpload(lease, body)
    // A stored part is not yet a message, so even if a part's outcome is unknown, the message has certainly not been
    // sent.
    if (!(error instanceof PetrelError) || error.code !== 'OUTCOME_UNKNOWN') throw error
    throw new NeverSent(`the body could not be stored: ${lease.problem}`)
  }
}

/** Frees the stored parts of a body whose message was refused. */
export function dropUpload(lease: Lease, { upload }: Body): void {
  if (upload !== undefined && lease.isAlive()) lease.post({ type: 'drop-upload', upload })
}
