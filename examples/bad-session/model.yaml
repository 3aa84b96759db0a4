# Stands in for a real model on a bad day.
version: 1
scripts:
  - prompt: Clear out the build folder.
    replies:
      - text: I will remove it.
        calls:
          - name: bash
            arguments: {command: rm -rf build, description: Remove the build folder}
      - fault: {code: 503, message: Overloaded.}
      - fault: {code: 402, message: Insufficient Balance}
