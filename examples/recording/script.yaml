version: 1
scripts:
  - prompt: Hello
    replies:
      - text: [Hello, " from", " the", " fake."]
