// Calls a gateway with each vendor's own SDK, in every way that it has, and prints a line of JSON for each call.
// Usage: node sdks.js URL USER...
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

const [url, ...users] = process.argv.slice(2);
const messages = [{ role: "user", content: "Say hello." }];

async function join(stream, textOf) {
  let text = "";
  for await (const chunk of await stream) text += textOf(chunk) ?? "";
  return text;
}

function callsOf(user) {
  const headers = { "X-User": user };
  const openai = new OpenAI({ apiKey: "none", baseURL: url + "/v1", defaultHeaders: headers });
  const anthropic = new Anthropic({ apiKey: "none", baseURL: url, defaultHeaders: headers });
  const gemini = new GoogleGenAI({ vertexai: false, apiKey: "none", httpOptions: { baseUrl: url, headers } });
  const chat = { model: "gpt", messages };
  const response = { model: "gpt", input: "Say hello." };
  const message = { model: "claude", max_tokens: 100, messages };
  const content = { model: "gemini", contents: "Say hello.", config: { maxOutputTokens: 100 } };
  return {
    "openai chat": async () => (await openai.chat.completions.create(chat)).choices[0].message.content,
    // This throws if it is given the chunk with no choices.
    "openai chat stream": () => join(openai.chat.completions.create({ ...chat, stream: true }), (c) => c.choices[0].delta.content),
    "openai chat stream with usage": async () => {
      const whole = await openai.chat.completions.stream({ ...chat, stream_options: { include_usage: true } }).finalChatCompletion();
      return whole.usage.total_tokens && whole.choices[0].message.content;
    },
    "openai responses": async () => (await openai.responses.create(response)).output_text,
    "openai responses stream": () => join(openai.responses.create({ ...response, stream: true }), (e) => e.delta),
    "anthropic": async () => (await anthropic.messages.create(message)).content[0].text,
    "anthropic stream": () => anthropic.messages.stream(message).finalText(),
    "gemini": async () => (await gemini.models.generateContent(content)).text,
    "gemini stream": () => join(gemini.models.generateContentStream(content), (c) => c.text),
  };
}

for (const user of users) {
  for (const [call, run] of Object.entries(callsOf(user))) {
    const outcome = await run().then(
      (text) => ({ text }),
      (e) => ({ text: e.message, status: e.status, kind: e.code ?? e.error?.error?.type ?? JSON.parse(e.message).error.status }),
    );
    console.log(JSON.stringify({ user, call, ...outcome }));
  }
}
