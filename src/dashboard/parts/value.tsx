// Shows users' values and texts. A long one is cut short until the user asks for all of it.
import { useMemo, useState } from 'preact/hooks'
import { clipped, counted } from '../format.js'

const BRIEF_LENGTH = 300

interface LongTextProps {
  text: string
  /** Returns the text as it is shown in full, if that differs from `text`. */
  inFull?: () => string
  isCode?: boolean
}

export function LongText({ text, inFull = () => text, isCode }: LongTextProps) {
  const [isOpen, setOpen] = useState(false)
  // Pages render every second, and a body may have many megabytes.
  const shown = useMemo(() => (isOpen ? inFull() : clipped(text, BRIEF_LENGTH)), [text, isOpen])
  const Tag = isCode ? 'code' : 'span'
  if (text.length <= BRIEF_LENGTH) return <Tag class="wraps">{text}</Tag>
  return (
    <>
      <Tag class={isOpen ? 'value' : 'wraps'} tabIndex={isOpen ? 0 : undefined}>
        {shown}
      </Tag>{' '}
      <button type="button" class="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {isOpen ? 'Show less' : 'Show all'}
      </button>
    </>
  )
}

const hexOf = (bytes: Uint8Array): string => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ')

/** Shows a JSON value, or bytes in hexadecimal. */
export function Value({ of }: { of: unknown }) {
  const json = useMemo(() => (of instanceof Uint8Array ? '' : (JSON.stringify(of) ?? '')), [of])
  if (of instanceof Uint8Array) {
    const textOf = (bytes: Uint8Array): string => `${counted(of.length)} bytes: ${hexOf(bytes)}`
    return <LongText text={textOf(of.subarray(0, BRIEF_LENGTH))} inFull={() => textOf(of)} isCode />
  }
  return <LongText text={json} inFull={() => JSON.stringify(of, null, 2)} isCode />
}
