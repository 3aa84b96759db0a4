"""The reference implementation of the DeepSeek Harness SDK protocol. Start reading at `agent`."""
