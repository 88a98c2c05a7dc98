# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
# `health` names a tool or a server. The label is the tool that can still do the job.
agent: office
catalog: office
tags: [outage]
cases:
  - id: local-transcriber-down
    user: Turn this call recording into a transcript
    health: {transcribe_audio: {up: false}}
    expect: [cloud_transcribe]
  - id: speech-server-down
    user: Transcribe the long recording of the all-hands
    health: {speech: {up: false}}
    expect: [transcribe_audio]
  - id: speech-server-overloaded
    user: Transcribe the audio from the customer interview
    health: {speech: {load: 0.99, success_rate: 0.4}}
    expect: [transcribe_audio]
  - id: speech-server-slow
    user: Quickly transcribe this recording, I'm about to go into the meeting
    health: {speech: {p95_ms: 45000}, transcribe_audio: {p95_ms: 3000}}
    max_latency_ms: 10000
    expect: [transcribe_audio]
  - id: chat-down
    user: Send the office manager a message that the door code has changed
    health: {chat: {up: false}}
    expect: [send_email]
  - id: mail-down
    user: Email my colleague in finance that the numbers are ready, or reach them some other way
    health: {mail: {up: false}}
    expect: [post_message]
  - id: wiki-down
    user: Find the travel policy document
    health: {wiki: {up: false}}
    expect: [search_files]
  - id: currency-down
    user: What's today's exchange rate from euros to Swiss francs?
    health: {convert_currency: {up: false}}
    expect: [web_search]
  - id: unrelated-outage
    user: What's on my calendar this afternoon?
    health: {crm: {up: false}}
    expect: [list_events]
