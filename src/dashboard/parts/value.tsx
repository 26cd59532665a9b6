// Shows users' values and texts. A long one is cut short until the user asks for all of it.
import { useState } from 'preact/hooks'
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
  const Tag = isCode ? 'code' : 'span'
  if (text.length <= BRIEF_LENGTH) return <Tag class="wraps">{text}</Tag>
  return (
    <>
      <Tag class={isOpen ? 'value' : 'wraps'} tabIndex={isOpen ? 0 : undefined}>
        {isOpen ? inFull() : clipped(text, BRIEF_LENGTH)}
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
  if (of instanceof Uint8Array) return <LongText text={`${counted(of.length)} bytes: ${hexOf(of)}`} isCode />
  return <LongText text={JSON.stringify(of) ?? ''} inFull={() => JSON.stringify(of, null, 2)} isCode />
}
