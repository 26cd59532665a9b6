// Runs on the audio thread, and posts the microphone's samples 40 ms at a time.
registerProcessor(
  'capture',
  class extends AudioWorkletProcessor {
    samples = []

    process([[channel = []]]) {
      for (const sample of channel) this.samples.push(32767 * Math.max(-1, Math.min(1, sample)))
      if (this.samples.length >= sampleRate / 25) this.port.postMessage(Int16Array.from(this.samples.splice(0)))
      return true
    }
  },
)
