<?php
// Usage: php limiter.php <library> <limit> <url>. It converses as limiter.js does.
use Illuminate\Contracts\Redis\LimiterTimeoutException;
use Illuminate\Redis\Connections\PhpRedisConnection;
use Illuminate\Redis\Limiters\ConcurrencyLimiter;
use Illuminate\Redis\Limiters\DurationLimiter;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\RateLimiter\RateLimiterFactory;
use Symfony\Component\RateLimiter\Storage\CacheStorage;

foreach (['Illuminate/Redis', 'Symfony/Component/Cache', 'Symfony/Component/Lock', 'Symfony/Component/RateLimiter'] as $package) {
    require "$package/autoload.php";
}

[, $library, $limit, $url] = $argv;
$limit = (int) $limit;
$redis = RedisAdapter::createConnection($url);
$laravel = new PhpRedisConnection($redis);

$libraries = [
    'laravel-throttle' => function ($user) use ($laravel, $limit) {
        $limiter = new DurationLimiter($laravel, $user, $limit, 3600);
        return [$limiter->acquire(), $limiter->remaining];
    },
    // Its places are never given back here, so it admits as the others do.
    'laravel-funnel' => function ($user) use ($laravel, $limit) {
        try {
            return [(new ConcurrencyLimiter($laravel, "$user:", $limit, 3600))->block(0), 0];
        } catch (LimiterTimeoutException) {
            return [false, 0];
        }
    },
    'symfony' => function ($user) use ($redis, $limit) {
        $config = ['id' => 'test', 'policy' => 'sliding_window', 'limit' => $limit, 'interval' => '1 hour'];
        $factory = new RateLimiterFactory($config, new CacheStorage(new RedisAdapter($redis)), new LockFactory(new RedisStore($redis)));
        $result = $factory->create($user)->consume();
        return [$result->isAccepted(), $result->getRemainingTokens()];
    },
];

while (($line = fgets(STDIN)) !== false) {
    [$allowed, $remaining] = $libraries[$library](trim($line));
    echo $allowed ? 'true' : 'false', " $remaining\n";
}
