package preflight

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// scanKeys is how many keys are asked for at once.
const scanKeys = 500

// A Sample describes some of the keys.
type Sample struct {
	Sampled int
	Types   map[string]int
	Long    int // strings with too many bytes
	Crowded int // collections with too many members
	Lasting int // keys with no deadline
}

// sizeCommands has, for each type that ringlimit has, the command that measures a key.
var sizeCommands = map[string]string{"string": "strlen", "hash": "hlen", "list": "llen", "set": "scard", "zset": "zcard"}

func (s *Sample) sample(ctx context.Context, options redis.Options, most int) error {
	client := redis.NewClient(&options)
	defer client.Close()
	for cursor := uint64(0); most > 0; {
		keys, next, err := client.Scan(ctx, cursor, "", scanKeys).Result()
		if err != nil {
			return err
		}
		if err := s.inspect(ctx, client, keys[:min(len(keys), most)]); err != nil || next == 0 {
			return err
		}
		cursor, most = next, most-len(keys)
	}
	return nil
}

type sampledKey struct {
	kind *redis.StatusCmd
	left *redis.DurationCmd
	size *redis.Cmd // nil for a type that ringlimit lacks
}

func (s *Sample) inspect(ctx context.Context, client *redis.Client, keys []string) error {
	pipe, all := client.Pipeline(), make([]sampledKey, len(keys))
	for i, key := range keys {
		all[i] = sampledKey{kind: pipe.Type(ctx, key), left: pipe.TTL(ctx, key)}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	for i, key := range keys {
		if name := sizeCommands[all[i].kind.Val()]; name != "" {
			all[i].size = pipe.Do(ctx, name, key)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") { // a key may be replaced meanwhile
		return err
	}
	for _, key := range all {
		s.count(key)
	}
	return nil
}

func (s *Sample) count(key sampledKey) {
	kind := key.kind.Val()
	if kind == "none" { // it has just expired
		return
	}
	s.Sampled++
	s.Types[kind]++
	if key.left.Val() == -1 {
		s.Lasting++
	}
	if key.size == nil {
		return
	}
	switch size, _ := key.size.Int64(); {
	case kind == "string" && size > value.MaxBytes:
		s.Long++
	case kind != "string" && size > value.MaxItems:
		s.Crowded++
	}
}
