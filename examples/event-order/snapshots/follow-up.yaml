version: 1
summary: A follow-up arrives while the model is still answering.
steps:
  - prompt: Summarise the report.
    replies:
      - {text: It is short., hold: answering}
  - reached: answering
  - prompt: And in French?
    replies: [Il est court.]
  - open: answering
