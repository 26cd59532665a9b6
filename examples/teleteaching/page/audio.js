// Sound as plain 16-bit samples, which needs no codec and survives a lost message.
const SAMPLE_RATE = 16_000

/** A browser allows this only after a click. */
export async function openAudio() {
  const context = new AudioContext({ sampleRate: SAMPLE_RATE })
  await context.audioWorklet.addModule('capture.js')
  let playAt = 0
  return {
    /** The channel's `jitter` has restored the spacing, so each piece simply follows the last. */
    play(bytes) {
      const samples = Float32Array.from(new Int16Array(bytes.buffer), (sample) => sample / 32768)
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: SAMPLE_RATE })
      buffer.copyToChannel(samples, 0)
      const source = new AudioBufferSourceNode(context, { buffer })
      source.connect(context.destination)
      if (playAt < context.currentTime) playAt = context.currentTime + buffer.duration
      source.start(playAt)
      playAt += buffer.duration
      return buffer.duration
    },

    /** Resolves to a function that turns the microphone off. */
    async record(onSamples) {
      const stream = await navigator.mediaDevices.getUserMedia({ audio: true })
      const capture = new AudioWorkletNode(context, 'capture', { numberOfOutputs: 0 })
      capture.port.onmessage = ({ data }) => onSamples(data)
      const source = context.createMediaStreamSource(stream)
      source.connect(capture)
      return () => {
        capture.port.onmessage = null
        source.disconnect()
        for (const track of stream.getTracks()) track.stop()
      }
    },
  }
}
