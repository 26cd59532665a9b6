import { useEffect, useState } from 'preact/hooks'

let update: (change: (texts: string[]) => string[]) => void = () => undefined

/** Shows a message at the foot of the window until it is dismissed, even if the row that caused it has gone. */
export const notify = (text: string): void => update((before) => [...new Set([...before, text])])

/** Call this when the user starts another change, since an earlier failure would look like that change's result. */
export const clearNotices = (): void => update(() => [])

export function Notices() {
  const [texts, setTexts] = useState<string[]>([])
  useEffect(() => {
    update = setTexts
  }, [])
  return (
    <div class="notices">
      {texts.map((text) => (
        <div key={text} class="problem bar">
          <span role="alert">{text}</span>
          <button onClick={() => setTexts(texts.filter((other) => other !== text))}>Dismiss</button>
        </div>
      ))}
    </div>
  )
}
