const HEADER_BYTES = 4
export const MAX_PEER_FRAME_BYTES = 64 * 1024 * 1024

/** A big-endian length, then that many bytes of JSON. */
export function encodeFrame(value: unknown): Buffer {
  const text = JSON.stringify(value)
  const frame = Buffer.allocUnsafe(HEADER_BYTES + Buffer.byteLength(text))
  frame.writeUInt32BE(frame.length - HEADER_BYTES)
  frame.write(text, HEADER_BYTES)
  return frame
}

export class FrameDecoder {
  private chunks: Uint8Array[] = []
  private buffered = 0
  private needed = HEADER_BYTES

  /** Returns the frames that this chunk completes. Throws on one that is too long or not JSON. */
  push(chunk: Uint8Array): unknown[] {
    this.chunks.push(chunk)
    this.buffered += chunk.length
    if (this.buffered < this.needed) return []
    const frames: unknown[] = []
    let rest = Buffer.concat(this.chunks)
    for (;;) {
      const length = rest.length < HEADER_BYTES ? 0 : rest.readUInt32BE()
      if (length > MAX_PEER_FRAME_BYTES) throw new Error(`a frame of ${length} bytes is over the limit`)
      this.needed = HEADER_BYTES + length
      if (rest.length < this.needed) break
      frames.push(JSON.parse(rest.toString('utf8', HEADER_BYTES, this.needed)))
      rest = rest.subarray(this.needed)
    }
    this.chunks = rest.length > 0 ? [rest] : []
    this.buffered = rest.length
    return frames
  }
}
