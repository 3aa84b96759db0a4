version: 1
summary: Three children race each other and their parent.
needs: [subagent]
steps:
  - prompt: Ask around.
    replies:
      - calls:
          - {delegate: Count the files., replies: [Three.]}
          - {delegate: Name a colour., replies: [{text: Teal., hold: thinking}]}
          - {delegate: Try and fail., replies: [{fault: {code: 400}}]}
      - I have asked.
  - reached: thinking
  - open: thinking
  - idle: main
  - prompt: Anything else?
    replies: [Nothing.]
