"""Tests the client against a real server and a scripted model, with no key and no network."""

import tempfile
import unittest
from pathlib import Path

from client import Client, TurnFailed

SCRIPT = str(Path(__file__).with_name("model.yaml"))


class ClientTest(unittest.TestCase):
    def setUp(self):
        home = self.enterContext(tempfile.TemporaryDirectory())
        self.client = Client(["dsh-tck", "llm", SCRIPT, "--env", f"DSH_HOME={home}", "--", "dsh-ref"], home)
        self.addCleanup(self.client.close)

    def test_an_answer(self):
        self.assertEqual(self.client.ask("What is the capital of France?"), "It is Paris.")

    def test_an_empty_account(self):
        with self.assertRaisesRegex(TurnFailed, "QUOTA"):
            self.client.ask("Spend my last cent.")

    def test_a_prompt_that_the_script_lacks(self):
        self.client.ask("What is the capital of France?")
        with self.assertRaisesRegex(TurnFailed, "INVALID_REQUEST"):
            self.client.ask("And of Spain?")
