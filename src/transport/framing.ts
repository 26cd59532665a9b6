const HEADER_BYTES = 4
export const MAX_PEER_FRAME_BYTES = 64 * 1024 * 1024

/** Encodes a frame: a four-byte big-endian length, followed by that many bytes of UTF-8. */
export function encodeFrame(text: string): Buffer {
  const frame = Buffer.allocUnsafe(HEADER_BYTES + Buffer.byteLength(text))
  frame.writeUInt32BE(frame.length - HEADER_BYTES)
  frame.write(text, HEADER_BYTES)
  return frame
}

/** Splits a stream of bytes into frames. */
export class FrameDecoder {
  private chunks: Uint8Array[] = []
  private buffered = 0
  private needed = HEADER_BYTES

  /** `maxBytes` may be changed between two frames, as a link does after its handshake. */
  constructor(public maxBytes = MAX_PEER_FRAME_BYTES) {}

  /** Yields the frames that this chunk completes. Throws if a frame is longer than `maxBytes`. */
  *push(chunk: Uint8Array): Generator<string> {
    this.chunks.push(chunk)
    this.buffered += chunk.length
    if (this.buffered < this.needed) return
    const bytes = Buffer.concat(this.chunks)
    let at = 0
    for (;;) {
      const length = bytes.length - at < HEADER_BYTES ? 0 : bytes.readUInt32BE(at)
      if (length > this.maxBytes) throw new Error(`a frame of ${length} bytes is over the limit`)
      this.needed = HEADER_BYTES + length
      if (bytes.length - at < this.needed) break
      yield bytes.toString('utf8', at + HEADER_BYTES, (at += this.needed))
    }
    this.buffered = bytes.length - at
    this.chunks = this.buffered > 0 ? [bytes.subarray(at)] : []
  }
}
