version: 1
summary: The model delegates to a child, which is announced before its turn and reported after it.
needs: [subagent]
steps:
  - prompt: Have the figures checked.
    replies:
      - text: I will ask a colleague.
        calls:
          - delegate: Check the figures for March.
            name: checker
            replies:
              - reasoning: Two and two make four.
                text: They add up.
            answer: They add up.
      - The check is under way.
    outcome: completed

expect:
  - with_gaps: [tool/call, subagent.started, subagent.finished]
  - session: checker
    in_sequence:
      - subagent.started
      - turn/start
      - turn/end
      - subagent.finished: {status: ok}
