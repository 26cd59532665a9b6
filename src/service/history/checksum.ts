// Every piece of a history file is a frame: a CRC-32 of the rest, the length of the body, and the body.
import { crc32 } from 'node:zlib'

const HEADER_BYTES = 8

export function toFrame(...parts: Uint8Array[]): Buffer {
  const frame = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...parts])
  frame.writeUInt32LE(frame.length - HEADER_BYTES, 4)
  frame.writeUInt32LE(crc32(frame.subarray(4)), 0)
  return frame
}

/** Splits bytes into frames by their lengths, without checking them. */
export function splitFrames(bytes: Buffer): Buffer[] {
  const frames: Buffer[] = []
  for (let start = 0, end; start < bytes.length; start = end) {
    const length = start + HEADER_BYTES <= bytes.length ? bytes.readUInt32LE(start + 4) : 0
    // A length of zero is damage, and the rest is returned whole so that a wiped file is not split into many frames.
    end = length === 0 ? bytes.length : start + HEADER_BYTES + length
    frames.push(bytes.subarray(start, end))
  }
  return frames
}

/** Returns undefined if the frame is missing or damaged. */
export function bodyOf(frame: Buffer | undefined): Buffer | undefined {
  if (!frame || frame.length <= HEADER_BYTES) return undefined
  return frame.readUInt32LE(0) === crc32(frame.subarray(4)) ? frame.subarray(HEADER_BYTES) : undefined
}
