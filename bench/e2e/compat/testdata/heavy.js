// Usage: node heavy.js <library> <url>. Takes a library to a large size, and prints what it was told.
const Redis = require("ioredis");

const [library, url] = process.argv.slice(2);
const overHTTP = url.startsWith("http");
const client = overHTTP ? null : new Redis(url, { protocol: 2 });

// It keeps a user's history in one string.
async function graphql() {
  const { getGraphQLRateLimiter, RedisStore } = require("graphql-rate-limit");
  const limiter = getGraphQLRateLimiter({ identifyContext: () => "alice", store: new RedisStore(client) });
  const rule = { max: 10000, window: "1h", arrayLengthField: "ids" };
  const admits = async (count) => !(await limiter({ args: { ids: Array(count) }, info: { fieldName: "f" } }, rule));
  return [await admits(9999), await admits(1), await admits(1)];
}

// Upstash's own client, whose requests go over RESP unless the URL is a node's HTTP port. Only Upstash and ringlimit know the scripts' flag.
async function upstashClient() {
  const { Redis } = require("@upstash/redis");
  if (overHTTP) return new Redis({ url, token: process.env.TOKEN });
  const knowsFlag = (await client.info("server")).includes("ringlimit_version");
  const send = (batch, [name, ...args]) => {
    if (name === "eval" && !knowsFlag) args[0] = args[0].replace(/^#!.*/, "");
    return batch.call(name, args);
  };
  return new Redis({
    async request({ path, body }) {
      const many = path?.length > 0;
      const batch = path?.[0] === "multi-exec" ? client.multi() : client.pipeline();
      for (const command of many ? body : [body]) send(batch, command);
      const replies = (await batch.exec()).map(([error, result]) => (error ? { error: error.message } : { result }));
      return many ? replies : replies[0];
    },
  });
}

async function upstash(options) {
  const { Ratelimit } = require("@upstash/ratelimit");
  const redis = await upstashClient();
  const limiter = new Ratelimit({ redis, limiter: Ratelimit.slidingWindow(2, "1000 d"), ephemeralCache: false, timeout: 0, ...options });
  const take = async (user, request) => {
    const { success, reason, pending } = await limiter.limit(user, request);
    await pending;
    return reason ?? success;
  };
  return { redis, limiter, take };
}

async function analytics() {
  const { redis, limiter, take } = await upstash({ analytics: true, dynamicLimits: true });
  await limiter.setDynamicLimit({ limit: 3 });
  for (let i = 0; i < 5; i++) await take("alice");
  await limiter.resetUsedTokens("alice");
  await take("alice");
  const reports = new (require("@upstash/ratelimit").Analytics)({ redis });
  const earlier = Array.from({ length: 3000 }, (_, i) => ({ identifier: `user${i}`, success: true, time: Date.now() - (2 + (i % 24)) * 3600e3 }));
  await Promise.all(earlier.map((event) => reports.record(event)));

  const usage = await reports.getUsage();
  const most = await reports.getMostAllowedBlocked(48, 1);
  const hours = await reports.getUsageOverTime(48, "success");
  const total = (outcome) => hours.reduce((sum, hour) => sum + (hour.success?.[outcome] ?? 0), 0);
  return [Object.keys(usage).length, usage.alice.success, usage.alice.blocked, most.allowed[0].identifier, most.ratelimited[0].count, total("true"), total("false")];
}

async function denyLists() {
  // This stands in for the public list of addresses that the library would download.
  let listed = Array.from({ length: 50000 }, (_, i) => `10.0.${i >> 8}.${i & 255}`);
  const realFetch = fetch;
  globalThis.fetch = async (to, options) => (String(to).startsWith(url) ? realFetch(to, options) : new Response(listed.join("\n")));
  const { IpDenyList } = require("@upstash/ratelimit");
  const { redis, take } = await upstash({ enableProtection: true, prefix: "p" });
  await redis.sadd("p:denyList:all", "mallory", "10.0.0.1");
  const answers = [await take("mallory"), await take("a", { ip: "10.0.0.2" }), await redis.scard("p:denyList:all")];
  listed = ["10.1.0.0"];
  await IpDenyList.updateIpDenyList(redis, "p", 6);
  answers.push(await take("b", { ip: "10.0.0.3" }), await take("c", { ip: "10.1.0.0" }));
  await IpDenyList.disableIpDenyList(redis, "p");
  return [...answers, ...(await redis.smembers("p:denyList:all")).sort()];
}

async function algorithms() {
  const { Ratelimit } = require("@upstash/ratelimit");
  const answers = [];
  for (const limiter of [Ratelimit.fixedWindow(2, "1000 d"), Ratelimit.slidingWindow(2, "1000 d"), Ratelimit.tokenBucket(1, "1 d", 2)]) {
    const { take } = await upstash({ limiter, prefix: `a${answers.length}` });
    answers.push(await take("u"), await take("u"), await take("u"));
  }
  return answers;
}

async function commands() {
  const { deepStrictEqual: equal, rejects } = require("node:assert");
  const redis = await upstashClient();
  const value = { text: 'é😀"\n'.repeat(200000), at: 1798891234567 };
  equal(await redis.set("k", value), "OK");
  equal(await redis.mget("k", "none"), [value, null]);
  equal(await redis.multi().set("n", 1798891234567).incr("n").hset("h", { f: "OK" }).hgetall("h").exec(), ["OK", 1798891234568, 1, { f: "OK" }]);
  equal(await redis.eval("return {redis.status_reply('OK'), {}, {1, {''}}}", [], []), ["OK", [], [1, [""]]]);
  const [wrong, right] = await redis.pipeline().incr("h").del("h").exec({ keepErrors: true });
  equal([wrong.error.split(" ")[0], right.result], ["WRONGTYPE", 1]);
  equal((await redis.exec(["RATELIMIT", "u", "s", "LIMIT", "5/1m"])).slice(0, 3), [1, 5, 4]);
  await rejects(new (require("@upstash/redis").Redis)({ url, token: "wrong" }).get("k"), /WRONGPASS/);
  return (await redis.keys("*")).sort();
}

({ graphql, analytics, denyLists, algorithms, commands })[library]().then((answers) => {
  console.log(answers.join(" "));
  client?.disconnect();
});
