// Graphviz is synchronous, so it runs off the page's thread, where it can be stopped.
import { instance } from '@viz-js/viz'

onmessage = async ({ data }: MessageEvent<string>) => {
  const { output } = (await instance()).render(data, { format: 'json0' })
  postMessage(output)
}
