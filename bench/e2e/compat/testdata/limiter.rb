# Usage: ruby limiter.rb <redis | rails> <limit> <url>. It converses as limiter.js does.
require "active_support"
require "active_support/cache"
require "rack"
require "rack/attack"
require "redis"

store, limit, url = ARGV
Rack::Attack.cache.store = store == "rails" ? ActiveSupport::Cache::RedisCacheStore.new(url: url) : Redis.new(url: url)
# Its windows follow the calendar, so this one is long enough not to end during a test.
Rack::Attack.throttle("user", limit: limit.to_i, period: 1000 * 86_400) { |request| request.get_header("HTTP_X_USER") }
app = Rack::Attack.new(->(_) { [200, {}, []] })

$stdout.sync = true
$stdin.each_line(chomp: true) do |user|
  if user == "reset"
    Rack::Attack.reset!
    next puts "true 0"
  end
  env = Rack::MockRequest.env_for("/", "HTTP_X_USER" => user)
  status, = app.call(env)
  puts "#{status == 200} #{[limit.to_i - env['rack.attack.throttle_data']['user'][:count], 0].max}"
end
