# yaml-language-server: $schema=../../schemas/protocol.json
# One speaker at a time. Only the speaker is heard, and the instructor can interrupt.
protocol: classroom
roles:
  instructor: { max: 1 }
  student: { max: 30 }
places:
  floor: 1
actions:
  present: { role: instructor, hold: floor, priority: 1 }
  interrupt: { role: instructor, hold: floor, priority: 2, preempts: ask }
  ask: { role: student, hold: floor, turns: round-robin }
invariants:
  - running.present + running.interrupt + running.ask <= 1
channels:
  slides: { send: instructor, retain: 1, slow: evict }
  questions: { order: total, retain: 20, slow: evict }
  audio: { reliable: false, jitter: 80ms, window: 50, during: [present, interrupt, ask] }
