# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: office
catalog: office
tags: [chain]
cases:
  - id: transcript-to-table
    user: Transcribe Friday's meeting, add timestamps and sync it to the table
    chain: [transcribe_audio, add_timestamps, append_rows]
  - id: scan-and-translate
    user: Extract the text from this scanned lease, then translate it into English
    chain: [extract_text, translate_text]
  - id: slot-and-invite
    user: Find a time when the whole hiring panel is free and schedule the debrief
    chain: [find_free_time, create_event]
  - id: totals-to-slides
    user: Total the orders table by month, draw a line chart, and put it in a deck for the board
    chain: [query_table, create_chart, slide-deck]
  - id: find-and-share
    user: Find the onboarding checklist in the drive and give the new starter access
    chain: [search_files, share_file]
  - id: minutes-then-email
    user: Email the attendees after you've written the minutes from these notes
    chain: [meeting-minutes, send_email]
  - id: bug-and-announce
    user: Open a ticket for the login failure and let the support channel know
    chain: [create_ticket, post_message]
  - id: claim-from-inbox
    user: Claim back the hotel bill that's somewhere in my inbox
    chain: [search_email, expense-report]
