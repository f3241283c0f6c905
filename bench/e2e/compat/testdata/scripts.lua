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
local r = {} for i, v in ipairs{0.1, 123456.123456789, 1700000000.1234567, 1700000000.123456, 1e14, 1e15, 1e18, 1e19, 1e22, 1.5e300, 1e-5, 1.234e-7, 0.0001234, 0.001234, 1/3, 1/300, 1/30000, -1/3, 1/0, -1/0, 2^53, 2^62, 2^63, 123456789012345678901, 315532800.123456} do redis.call('set', KEYS[1], v) r[i] = redis.call('get', KEYS[1]) .. ' ' .. v .. ' ' .. tostring(v) end return r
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
local n = 0 for i = 1, ARGV[1] do n = n + i end return n
local r = {} for i = '3', '1', '-1' do r[#r + 1] = i end return r
for i = 1, ARGV[3] do end
return {010, 0010 + 1, 09, 0x10, 1e2, 00.5 * 2}
return tostring(1e999)
return {unpack({1, 2, 3}, '2', '3')}
return {select('2', 'a', 'b')}
local t = {1, 2} table.insert(t, '1', 5) return {table.remove(t, '2'), table.concat(t, ',', '1', '2')}
return {tonumber('11', '2'), {('abc'):find('c', '2')}, ('abc'):match('.', '2'), {('aaa'):gsub('a', 'b', '2')}}
local t = {1, 2, 3} t[#t] = nil return {table.remove(t), #t}
local t = {3, 2, 1} t[#t] = nil table.sort(t) return t
local t = {1, 2, 3} return {select('#', table.remove(t, 0)), select('#', table.remove({})), #t}
local t = {2, 1} table.sort(t, nil) return t
return {table.maxn{[10000] = 1}, table.maxn{1, [2.5] = 1}}
return {{('abc'):find('', 2)}, {('abc'):find('c', 10, true)}, {('abc'):find('b', -10)}, {('abc'):find('', 10)}}
return {{('abc'):byte(-1)}, {('abc'):byte(0)}, {('abc'):byte(-2, -1)}, {('abc'):byte(2, nil)}, {('abc'):byte(1, 10)}}
return {('abc'):sub(0), ('abc'):sub(-10, 2), ('abc'):sub(2, -10), ('abc'):sub(0, 0), ('abc'):sub(4), ('abc'):sub(2, 10)}
local a, b = 1, 2 a, b = b, a return {a, b}
local a, b, c = 1, 2, 3 a, b, c = c, a + b, a return {a, b, c}
local t, i = {1, 2}, 1 t[i], t[2] = t[2], t[i] i, t[i] = 2, 9 return {i, t}
local a, b = 1, 2 local function f() a, b = b, a end f() return {a, b}
local n = 0 local function add() n = n + 1 end pcall(function() pcall(type, 1) error('x') end) add() return n
local n = 0 local function add() n = n + 1 end xpcall(function() error('x') end, type) add() return n
local f pcall(function() local v = 7 f = function() return v end error('x') end) local a, b, c, d, e = 1, 2, 3, 4, 5 return f()
local fs = {} for i = 1, 3 do local j = i fs[i] = function() return j end if i == 2 then break end end local a, b, c, d, e = 9, 9, 9, 9, 9 return {fs[1](), fs[2]()}
return {tostring(5 % 0), tostring(5.5 % 2), tostring(-5 % math.huge), tostring(0/0), tostring(-0), tostring(1e15), tostring(2^63)}
return string.format('%5s|%-5s|%.3f|%5.2g|%d|%.0f|%+d|%05d|%#x', 'é', 'é', 1/3, 1234, 1e15, 2.5, 3, -4, 255)
return string.format('%.1s', 'é') == '\195'
return {string.format('%s', 1e100), string.format('%.20g', 0.1), string.format('%g', 1e-5), string.format('%g', 100000), string.format('%g', 1e21), string.format('%.14g', 1e14)}
return {tostring(tonumber('inf')), tostring(tonumber('nan')), tostring(tonumber('1e')), tostring(tonumber('0x')), tostring(tonumber('.5')), tostring(tonumber('5.')), tostring(tonumber('1 2')), tostring(tonumber('0b1'))}
return tonumber(nil)
return {assert(1, 2)}
return redis.call('time', 'x')
return {('a-b'):match('[%w-]+'), ('a]'):match('[]]'), ('f(a(b))'):match('%b()'), ('  a '):match('^%s*(.-)%s*$'), ('a$b'):match('a$b'), ('a.b'):match('[^.]*$')}
local r = {} for w in ('1767225600000:12:100:abcdefghijklmnopqrstuvwxyz'):gmatch('[^:]+') do r[#r + 1] = w end return r
return {('1767225600000:12:100:1767225600000'):match('(%d+):(%d+):(%d+):(%d+)')}
return {('1767225600.123456|99.5|1767225600.123456'):match('^([^|]+)|([^|]+)|([^|]+)$')}
return {('abc'):gsub('^a', 'x'), ('aaa'):gsub('^a', 'x')}
local it = ('ab'):gmatch('.') return {it(), it(), it()}
local t = {1, 2, a = 3} table.remove(t) local n = 0 for k, v in pairs(t) do n = n + v end return n
return {tostring(1 % 0.1), tostring(1767225600.123 % 0.3), -7 % 3, '7' % '4', setmetatable({}, {__mod = function(_, b) return b end}) % 5}
return {select(2, pcall(assert, false, 'x')), select(2, pcall(error, 'x')), select(2, pcall(assert, nil))}
local function f() error('up', 2) end<newline>return {pcall(function() f() end)}
return {{xpcall(function() return 1, 2 end, type)}, {xpcall(error, function() return 'h' end)}}
local t = {[0] = 'z', 'a'} return {unpack(t, 0, 1)}
local t = {1, 2, 3} t[3] = nil table.insert(t, 1, 0) table.insert(t, 9) return t
local function two() return 1, 2 end local a, b, c = 7, 8, 9 a, b, c = 0, two() local t = {} t.x, t.y, t.z = two() a = 4, two() return {a, b, c, t.x, t.y, t.z == nil}
return {{('THE (quick) fox'):find('%f[%a]%a+', 2)}, {('say "hi" x'):match('(["\'])(.-)%1')}, {('abc'):gsub('b*', '-')}, {('abc'):gsub('$', '!')}}
return ('a'):find('[a')
return ('a'):find('(a')
return ('a'):match('a)')
return ('a'):find('%')
return ('a'):find('%1')
local p, t = nil, {x = 9} p = (t.x or false) and p or not t return {p}
local n = 0 for _, v in ipairs{4, 5} do if false then n = 100 end n = n + v end return n
local n = 0 repeat if nil then n = 100 end n = n + 1 until n > 2 while false and n or n < 6 do n = n + 1 end return n
return {bit.tobit(2^32 + 5), bit.tobit(-1.5), bit.tobit(2.5), bit.tobit(1e300), bit.bnot(0), bit.bswap(0x12345678), bit.band(ARGV[1], 6, 3), bit.bor(1), bit.bxor(5, -1, 9)}
return {bit.lshift(1, 31), bit.lshift(1, 33), bit.rshift(-1, 4), bit.arshift(-256, 4), bit.rol(0x12345678, -4), bit.ror(0x12345678, 12)}
return {bit.tohex(-1), bit.tohex(255, -4), bit.tohex(255, 0), bit.tohex(255, 99), bit.tohex(255, -2^31)}
return bit.band()
return {pcall(bit.bor, 1, 'x')}
bit.band = nil
local packed = struct.pack('Bc0Bc0ddd', 1, 'a', 3, 'abc', 5, 1790000000.25, -1) return {packed, struct.unpack('Bc0Bc0ddd', packed)}
return {struct.pack('>!4 b i8 x s T', -1, 2^53, 'ab', 2^63), struct.size('!b d h'), struct.size('!2 b d'), struct.unpack('>I2', 'abcd', 3)}
return {struct.pack('>i16 I8 I8', -2, 2^64, 0/0), struct.pack('c2', 12345)}
return struct.pack('z', 1)
return struct.pack('c3', 'a')
return struct.pack('d')
return struct.pack('!3')
return struct.pack('i33', 1)
return struct.pack('c99999999999', 'a')
return struct.size('s')
return struct.size('c0')
return struct.unpack('b', 'a', 0)
return struct.unpack('b', 'a', -1)
return struct.unpack('bc0', '\255a')
return struct.unpack('c0', 'a')
return struct.unpack('s', 'a')
return {cjson.encode({1.5, 1e15, 2^53, 0.1 + 0.2, 1e-5, 123456789012345, true, cjson.null, 'a/"\\\127\1\b\f\n\r\t\200', {}, {{}}}), cjson.encode(nil), cjson.encode({a = {[1.5] = 1}})}
return {cjson.encode({[1] = 1, [4] = 2}), cjson.encode({[0] = 1}), cjson.encode(cjson.decode('[]')), tostring(cjson.null), type(cjson.null), cjson._NAME, cjson._VERSION}
return {cjson.decode('[1, null, 2]'), cjson.decode('{"a": null}').a == cjson.null, cjson.new().null == cjson.null}
return cjson.encode({[1] = 1, [100] = 2})
return cjson.encode({[true] = 1})
return cjson.encode(type)
return cjson.encode(1/0)
return cjson.encode()
return cjson.decode('1', '2')
return cjson.decode(false)
local t = {} t[1] = t return cjson.encode(t)
return cjson.decode(('['):rep(1001))
return cjson.decode('1\0')
return {cjson.encode_sparse_array(), cjson.encode_max_depth(), cjson.decode_max_depth(), cjson.encode_number_precision(), cjson.encode_keep_buffer(), cjson.encode_invalid_numbers(), cjson.decode_invalid_numbers()}
local j = cjson.new() return {{j.encode_sparse_array(true, 3, 4)}, j.encode({[100] = 1}), j.encode_number_precision(3), j.encode(math.pi), cjson.encode(math.pi)}
local j = cjson.new() return {j.encode_invalid_numbers('null'), j.encode(0/0), j.encode_invalid_numbers('on'), j.encode({0/0, -1/0})}
local j = cjson.new() j.decode_array_with_array_mt(true) return {j.encode(j.decode('{"a": [[], {}]}')), j.encode(setmetatable({1, a = 2}, {__is_cjson_array = true}))}
local j = cjson.new() j.encode_max_depth(1) return j.encode({{}})
local j = cjson.new() j.decode_max_depth(1) return j.decode('[ [1]]')
return cjson.encode_number_precision(15)
return cjson.encode_keep_buffer('maybe')
return cjson.encode_max_depth(1, 2)
