import { useEffect, useState } from 'preact/hooks'

let show: (text: string) => void = () => undefined

/** Shows a message at the foot of the window until it is dismissed, even if the row that caused it has gone. */
export const notify = (text: string): void => show(text)

export function Notices() {
  const [texts, setTexts] = useState<string[]>([])
  useEffect(() => {
    show = (text) => setTexts((before) => [...new Set([...before, text])])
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
