version: 1
steps:
  - prompt: Say hello.
    replies: [Hello.]
