"""Run by sdks.test.js, against the server and the mock provider that it starts."""

import json
import os
import time
import unittest
import urllib.request
import uuid

import openai

URL = os.environ["SPENDGATE_URL"]
MODEL = "gpt-5-mini"
ANSWER = "Hello from the provider"
HELLO = [{"role": "user", "content": "Hello"}]
WEATHER = {"name": "weather", "parameters": {"type": "object"}}


def admin(method, path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['SPENDGATE_ADMIN_TOKEN']}"}
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(f"{URL}/admin/api/v1/{path}", data, headers, method=method)) as answer:
        return json.load(answer)


class OpenAiSdk(unittest.TestCase):
    def connect(self, **fields):
        self.user = str(uuid.uuid4())
        admin("PATCH", f"users/{self.user}", fields)
        key = os.environ["SPENDGATE_SERVICE_KEY"]
        return self.enterContext(openai.OpenAI(base_url=f"{URL}/v1", api_key=key, default_headers={"Spendgate-User": self.user}))

    def today(self):
        return admin("GET", f"users/{self.user}")["today"]

    def test_plain_and_streamed(self):
        client = self.connect()
        self.assertEqual(client.chat.completions.create(model=MODEL, messages=HELLO).choices[0].message.content, ANSWER)
        chunks = client.chat.completions.create(model=MODEL, messages=HELLO, stream=True)
        self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), ANSWER)
        self.assertEqual(client.responses.create(model=MODEL, input="Hello").output_text, ANSWER)
        with client.responses.stream(model=MODEL, input="Hello") as stream:
            self.assertEqual(stream.get_final_response().output_text, ANSWER)
        self.assertEqual(self.today()["tokens"], 600)

    def test_tool_loops_that_send_back_what_came(self):
        client, messages, items = self.connect(), list(HELLO), list(HELLO)
        tools = [{"type": "function", "function": WEATHER}]
        while (reply := client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message).tool_calls:
            messages += [reply.model_dump(), {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Sunny"}]
        tools = [{"type": "function", **WEATHER}]
        while not (response := client.responses.create(model=MODEL, input=items, tools=tools)).output_text:
            items += [*response.output, {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": "Sunny"}]
        self.assertEqual((reply.content, response.output_text, self.today()["requests"]), (ANSWER, ANSWER, 6))

    def test_a_broken_stream_raises(self):
        with self.assertRaises(openai.APIError):
            list(self.connect().responses.create(model=MODEL, input="Please break off", stream=True))

    def assert_refused_once(self, client, error, code, **request):
        started = time.monotonic()
        with self.assertRaises(error) as caught:
            client.chat.completions.create(**{"model": MODEL, "messages": HELLO, **request})
        self.assertLess(time.monotonic() - started, 1)
        self.assertEqual((caught.exception.code, self.today()["refused"]), (code, int(code != "unauthenticated")))

    def test_refusals(self):
        self.assert_refused_once(self.connect().with_options(api_key="no"), openai.AuthenticationError, "unauthenticated")
        self.assert_refused_once(self.connect(blocked=True), openai.PermissionDeniedError, "forbidden")
        self.assert_refused_once(self.connect(), openai.BadRequestError, "invalid_request", max_tokens=-1)
        self.assert_refused_once(self.connect(), openai.PermissionDeniedError, "model_not_allowed", model="unknown")
        self.assert_refused_once(self.connect(), openai.BadRequestError, "field_not_allowed", web_search_options={})
        self.assert_refused_once(self.connect(limits={"max_input_chars": 1}), openai.APIStatusError, "input_too_large")
        self.assert_refused_once(self.connect(limits={"usd_per_day": 0}), openai.RateLimitError, "quota_exceeded")
        for method, path, body, undo, code in [
            ("PUT", "switch", {"state": "paused"}, {"state": "open"}, "paused"),
            ("PATCH", "budget", {"usd_per_day": 0}, {"usd_per_day": 10}, "budget_exhausted"),
        ]:
            admin(method, path, body)
            self.assert_refused_once(self.connect(), openai.InternalServerError, code)
            admin(method, path, undo)
        hasty = self.connect(limits={"requests_per_minute": 1}).with_options(max_retries=0)
        hasty.chat.completions.create(model=MODEL, messages=HELLO)
        self.assert_refused_once(hasty, openai.RateLimitError, "rate_limited")


if __name__ == "__main__":
    unittest.main()
