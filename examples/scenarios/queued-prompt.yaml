version: 1
summary: A prompt waits behind a held turn, while another session goes ahead.
steps:
  - prompt: Write a long report.
    replies:
      - text: ["The report ", "is done."]
        hold: writing   # the model stops after the first delta
        hold_after: 1
    answer: The report is done.
  - reached: writing

  - prompt: Now shorten it.
    replies: [Done.]
    outcome: completed

  - session: other
    prompt: Are you free?
    replies:
      - fault: {code: 503}   # the first attempt fails
      - I am.
    answer: I am.

  - open: writing

expect:
  - in_sequence: [running, turn/start, turn/end, turn/start, turn/end, idle]
  - never: [idle, turn/start]
  - session: other
    never:
      - turn/end: {reason: {kind: error}}
