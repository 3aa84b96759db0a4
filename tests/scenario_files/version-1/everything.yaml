# Frozen: every later kit must play this file as it stands.
version: 1
id: frozen
summary: Uses every member of version 1.
needs: [shell, subagent]
allow: [unoffered-tools, unused-replies, overlap]
markers: true
steps:
  - junk: "{oops"
  - junk: {hex: ff fe}
  - prompt: ["First {marker}.", "A second block: é"]
    session: a
    until: sent
    split_at: [5, -1]
    crlf: true
    replies:
      - fault: {code: 503, headers: {Retry-After: 0}}
      - reasoning: Hm.
        calls:
          - {name: no_such_tool, arguments: {n: 1}, fragments: 2}
          - shell: echo hi
          - delegate: Left {marker}.
            name: left
            replies: [{text: L, hold: left}]
            answer: L
          - delegate: Right {marker}.
            replies: [{text: [R, r], hold: right, hold_after: 1, length: true}]
            outcome: max-tokens
      - no
    answer: no
  - reached: right
  - reached: left
  - open: right
  - open: left
  - idle: a
  - prompt: Refused.
    replies: [{fault: {code: 400}}, Never used.]
    outcome: error
  - prompt: Cut off.
    until: accepted
    replies: [{text: Never sent., hold: last}]
  - reached: last
  - exit: sigterm
expect:
  - session: a
    in_sequence: [running, turn/start, turn/end, idle]
    with_gaps: [{tool/call: {name: no_such_tool}}, subagent.started, subagent.finished]
    never: [turn/end, turn/start]
  - session: left
    with_gaps: [{assistant/message: {message: {content: [{text: L}]}}}]
