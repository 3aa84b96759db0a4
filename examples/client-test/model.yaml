version: 1
scripts:
  - prompt: What is the capital of France?
    replies:
      - text: ["It is ", "Paris."]
  - prompt: Spend my last cent.
    replies:
      - fault: {code: 402, message: Insufficient Balance}
