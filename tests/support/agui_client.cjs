// AG-UI's own client, which checks the order and shape of every event. It runs once for each line that it reads.
const { HttpAgent } = require("@ag-ui/client");

const [url, key] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "chat-1", headers: { Authorization: `Bearer ${key}` } });

(async () => {
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const { add, ...parameters } = JSON.parse(line);
    const events = [];
    add.forEach((message) => agent.addMessage({ id: crypto.randomUUID(), ...message }));
    const error = await agent
      .runAgent(parameters, { onEvent: ({ event }) => void events.push(event) })
      .then(() => null, String);
    console.log(JSON.stringify({ events, error, messages: agent.messages }));
  }
})();
