// Usage: node client.js CLIENT URL USER...
// Calls RATELIMIT for the users one by one, then in a batch, then one by one. Prints each reply.
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster } from "redis";

const [name, url, ...users] = process.argv.slice(2);
const command = (user) => ["RATELIMIT", user, "search", "LIMIT", "2", "1h"];

const clients = {
  async ioredis() {
    const client = new Redis(url);
    return {
      call: (user) => client.call(...command(user)),
      async batch() {
        const results = await client.pipeline(users.map((user) => ["call", ...command(user)])).exec();
        return results.map(([error, reply]) => reply ?? [error]);
      },
    };
  },
  async "ioredis-cluster"() {
    const client = new Cluster([url]);
    return { call: (user) => client.call(...command(user)) };
  },
  async "node-redis"() {
    const client = await createClient({ url }).connect();
    return {
      call: (user) => client.sendCommand(command(user)),
      batch: () => users.reduce((multi, user) => multi.addCommand(command(user)), client.multi()).exec(),
    };
  },
  async "node-redis-cluster"() {
    const client = await createCluster({ rootNodes: [{ url }] }).connect();
    return { call: (user) => client.sendCommand(user, false, command(user)) };
  },
};

const { call, batch = () => Promise.all(users.map(call)) } = await clients[name]();
const replies = [];
for (const user of users) replies.push(await call(user));
replies.push(...(await batch()));
for (const user of users) replies.push(await call(user));
process.stdout.write(replies.flat().join("\n"), () => process.exit());
