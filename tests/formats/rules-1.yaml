version: 1
rules:
  - tool: transcribe_audio
    keywords: [transcri*, speech to text, 转写]
    patterns: ['\.(mp3|wav)\b']
  - tool: add_timestamps
    after: [transcribe_audio]
    weight: 5
  - tool: no_tool
    keywords: [thanks, no, 404]
    weight: 1.5
