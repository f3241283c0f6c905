// Usage: node limiter.js <library> <limit> <url> <plain | cluster | sentinel>
// Reads a user from each line of input, and answers with a line: whether the call was admitted, and what remains.
// The line "reset" has the library forget its counts.
const readline = require("node:readline");
const Redis = require("ioredis");

const [library, limitText, url, mode] = process.argv.slice(2);
const limit = Number(limitText);
const hour = 3600;
const { hostname: host, port, pathname } = new URL(url);
const client = {
  plain: () => new Redis(url),
  cluster: () => new Redis.Cluster([url]),
  sentinel: () => new Redis({ sentinels: [{ host, port: Number(port) }], name: pathname.slice(1), failoverDetector: true }),
}[mode]();

// Upstash's own client speaks HTTP, so its library gets this one. Only Upstash and ringlimit know the scripts' flag.
async function upstash(algorithm, settings) {
  const { Ratelimit } = require("@upstash/ratelimit");
  const knowsFlag = (await client.info("server")).includes("ringlimit_version");
  const redis = {
    evalsha: (sha, keys, args) => client.evalsha(sha, keys.length, ...keys, ...args),
    eval: (script, keys, args) => client.eval(knowsFlag ? script : script.replace(/^#!.*/, ""), keys.length, ...keys, ...args),
  };
  const limiter = new Ratelimit({ redis, limiter: Ratelimit[algorithm](...settings), ephemeralCache: false, timeout: 0 });
  const users = new Set();
  return {
    async take(user) {
      const { success, remaining } = await limiter.limit(user);
      users.add(user);
      return [success, Math.max(remaining, 0)];
    },
    reset: () => Promise.all([...users].map((user) => limiter.resetUsedTokens(user))),
  };
}

const libraries = {
  async "rate-limiter-flexible"() {
    const { RateLimiterRedis } = require("rate-limiter-flexible");
    const limiter = new RateLimiterRedis({ storeClient: client, points: limit, duration: hour });
    const take = (user) =>
      limiter.consume(user).then(
        (result) => [true, result.remainingPoints],
        (result) => (result instanceof Error ? Promise.reject(result) : [false, result.remainingPoints]),
      );
    return { take };
  },
  async "rate-limit-redis"() {
    const { RedisStore } = require("rate-limit-redis");
    const store = new RedisStore({ sendCommand: (...command) => client.call(...command) });
    await store.init({ windowMs: hour * 1000 });
    return {
      async take(user) {
        const { totalHits } = await store.increment(user);
        return [totalHits <= limit, Math.max(limit - totalHits, 0)];
      },
    };
  },
  async "async-ratelimiter"() {
    const RateLimiter = require("async-ratelimiter");
    const limiter = new RateLimiter({ db: client, max: limit, duration: hour * 1000 });
    return {
      async take(user) {
        const { remaining } = await limiter.get({ id: user });
        return [remaining > 0, Math.max(remaining - 1, 0)];
      },
    };
  },
  // These windows follow the calendar, so they are long enough not to end during a test.
  "upstash-fixed": () => upstash("fixedWindow", [limit, "1000 d"]),
  "upstash-sliding": () => upstash("slidingWindow", [limit, "1000 d"]),
  "upstash-bucket": () => upstash("tokenBucket", [1, "1 d", limit]),
};

(async () => {
  const limiter = await libraries[library]();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const answer = line === "reset" ? await limiter.reset().then(() => [true, 0]) : await limiter.take(line);
    console.log(answer.join(" "));
  }
  client.disconnect();
})();
