-- Each line is a script. KEYS are {k}1 and {k}2; ARGV are 010, 1e3 and text.
return {KEYS, ARGV, #KEYS, #ARGV[3]}
return {1, 2.9, -2.9, true, false, 'x', nil, 3}
return {1e30, -1e30, {double = 1.5}, {ok = 'a\nb'}, {err = 'boo'}, {}, {{}}, type}
return false
return 1, 2
return redis.error_reply('boo')
return redis.error_reply('-MY boo')
return redis.error_reply(1)
return redis.status_reply('fine')
return {redis.sha1hex(''), redis.replicate_commands(), redis.LOG_WARNING, redis.REPL_ALL}
local r = {} for i, v in ipairs{0.1, 1e14, 1e15, 1e18, 1e19, 1e22, 1.5e300, 1e-5, 1.234e-7, 0.0001234, 0.001234, 1/3, 1/300, 1/30000, -1/3, 1/0, -1/0, 2^53, 2^62, 2^63, 123456789012345678901, 315532800.123456} do redis.call('set', KEYS[1], v) r[i] = redis.call('get', KEYS[1]) .. ' ' .. v .. ' ' .. tostring(v) end return r
return {ARGV[1] + 0, ARGV[2] * 2, tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(' 0x1F '), tonumber('ff', 16), -ARGV[1], '7' % -3, 7 % -3, tostring(tonumber('1_0')), tostring(tonumber('')), tostring(tonumber(false))}
return {math.max(ARGV[1], 3), math.floor('010'), math.ceil(1.2), math.fmod(7, 3), tostring(math.huge), math.random(5, 5), math.pow(2, 10), math.abs(-3), math.min(3, 1, 2)}
return ('te' .. 'xt') + 1
return string.format('%d %5d %-5d| %05.1f %s %s %g %g %x %X %c %e %% %q %i %.2s', 3.9, '12', 7, 2.55, 0.1 + 0.2, 'a', 1234567.8, 0.5, 255, 255, 65, 1e5, 'a"b\n', 4, 'abc')
return {('abc'):upper(), string.lower('\200A'), ('abc'):sub(-2), ('abc'):sub(2, '2'), ('ab'):rep(3), ('ab'):rep(-1), ('abc'):reverse(), ('abc'):len(), string.char(72, 105), string.len(0.1 + 0.2), ('abc'):byte(2, 3)}
return {('abc'):byte()}
return {{('12:34'):match('^(%d+):(%d+)$')}, tostring(('x'):match('%d')), {('a.b'):find('.', 1, true)}, {('hello'):find('l+')}, {('hello'):match('()l', 4)}}
return {{('hello world'):gsub('o', '0')}, {('a b'):gsub('(%w)', '<%1%0%%>')}, {('abc'):gsub('%w', {a = 1, b = false})}, {('abc'):gsub('.', string.upper, 2)}, {('abc'):gsub('', '-')}}
local r = {} for a, b in ('x=1,y=2'):gmatch('(%w+)=(%w+)') do r[#r + 1] = b .. a end return r
local t = {3, 1, 2} table.sort(t) table.insert(t, 0.1 + 0.2) table.insert(t, 1, 'x') return {table.concat(t, ','), table.remove(t, 1), table.getn(t), select('#', unpack(t))}
local n = 0 for _, v in pairs{a = 1, b = 2, 3} do n = n + v end return n
local function two() return 'a', 'b' end return {two() .. two(), 1 .. 2, 'x' .. ('y' .. 'z') .. 1.5}
local t = setmetatable({}, {__concat = function() return 'joined' end, __index = function(_, k) return k end}) return {'a' .. t .. 'b', t.name}
local n = 0 local function add() n = n + 1 end pcall(error, 'x') add() pcall(error, 'y') add() return n
local function sum(...) local n = 0 for _, v in ipairs{...} do n = n + v end return n end return sum(1, 2, 3)
return {pcall(function() return 1, 2 end)}
return {select(2, pcall(error, 'plain', 0)), select(2, pcall(function() error('placed') end))}
return {xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}
return {pcall(redis.call, 'incrby', KEYS[1], 'x')}
redis.call('set', KEYS[1], 'v') redis.call('del', KEYS[2]) return {redis.call('mget', KEYS[1], KEYS[2]), redis.call('exists', KEYS[1], KEYS[1], '{k}3'), redis.call('type', KEYS[1]), redis.call('get', KEYS[2]) == false, #redis.call('time')}
return x
x = 1
redis.call = nil
string.rep = nil
rawset(_G, 'x', 1)
setmetatable(_G, {})
getmetatable('').x = 1
return io
error('boo')
error('boo', 0)
error({err = 'MY boo'})
error({})
error()
error(5)
assert(false, 'no')
assert(false, '100%d')
return 'a' .. {}
return 1 < '2'
return redis.call()
return redis.call('get')
return redis.call('get', {})
return redis.pcall('get')
local a = 1<newline><newline>redis.call('incrby', KEYS[1], 'x')<newline>return a
local function f()<newline>error('deep')<newline>end<newline>f()
#!lua<newline>return 1
#!lua flags=no-writes<newline>return redis.call('set', KEYS[1], 1)
#!lua flags=other<newline>return 1
#!js<newline>return 1
