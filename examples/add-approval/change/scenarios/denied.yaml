version: 1
summary: The client denies a command.
tests: [approval.denied]
needs: [shell]
steps:
  - call: session/approval/set
    params: {sessionId: main, mode: ask}
    result: {mode: ask}
  - when_asked: approval/request
    result: {approved: false}
  - prompt: Clean up.
    replies:
      - calls: [shell: echo cleaned]
      - I was not allowed to.
expect:
  - in_sequence: [tool/call, approval/request, {tool/result: {error: {code: DENIED}}}]
