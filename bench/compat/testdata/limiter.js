// Usage: node limiter.js <library> <limit> <host:port> <plain | cluster>
// Reads a user from each line of input, and answers with a line: whether the call was admitted, and what remains.
const readline = require("node:readline");
const Redis = require("ioredis");
const { RateLimiterRedis } = require("rate-limiter-flexible");
const { RedisStore } = require("rate-limit-redis");

const [library, limitText, addr, mode] = process.argv.slice(2);
const limit = Number(limitText);
const hour = 3600;
const client = mode === "cluster" ? new Redis.Cluster([addr]) : new Redis(addr);

const libraries = {
  async "rate-limiter-flexible"() {
    const limiter = new RateLimiterRedis({ storeClient: client, points: limit, duration: hour });
    return (user) =>
      limiter.consume(user).then(
        (result) => [true, result.remainingPoints],
        (result) => (result instanceof Error ? Promise.reject(result) : [false, result.remainingPoints]),
      );
  },
  async "rate-limit-redis"() {
    const store = new RedisStore({ sendCommand: (...command) => client.call(...command) });
    await store.init({ windowMs: hour * 1000 });
    return async (user) => {
      const { totalHits } = await store.increment(user);
      return [totalHits <= limit, Math.max(limit - totalHits, 0)];
    };
  },
};

(async () => {
  const take = await libraries[library]();
  for await (const user of readline.createInterface({ input: process.stdin })) {
    console.log((await take(user)).join(" "));
  }
  client.disconnect();
})();
