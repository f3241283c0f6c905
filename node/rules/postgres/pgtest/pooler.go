//go:build unix

package pgtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const poolerConfig = `[databases]
* = host=%[1]s port=5432 user=ringlimit
[pgbouncer]
unix_socket_dir = %[1]s
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 4
`

// BehindPooler starts PgBouncer in transaction mode, and returns the URL that reaches a database through it.
func (s *Server) BehindPooler(url string) string {
	s.t.Helper()
	program := need(s.t, "PgBouncer", "pgbouncer", "/usr/sbin/pgbouncer")
	config := filepath.Join(s.dir, "pgbouncer.ini")
	s.check(os.WriteFile(config, fmt.Appendf(nil, poolerConfig, s.dir), 0o644))
	pooler := s.unprivileged(program, config)
	s.check(pooler.Start())
	s.t.Cleanup(func() { _, _ = pooler.Process.Kill(), pooler.Wait() })
	url = strings.Replace(url, "port=5432", "port=6432", 1)
	s.await(url)
	return url
}
